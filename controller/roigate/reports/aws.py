"""Writing a report to S3."""

from roigate import aws
from roigate.domain.errors import InputError, RoigateError


def upload(address: str, content: bytes, content_type: str, region: str) -> None:
    """`address` is `s3://bucket/key`."""
    from botocore.exceptions import BotoCoreError, ClientError

    bucket, _, key = address.removeprefix("s3://").partition("/")
    if not bucket or not key or key.endswith("/"):
        raise InputError(f"{address} does not name a file: write s3://bucket/key")
    try:
        client = aws.client("s3", region, read_seconds=30, attempts=3)
        client.put_object(Bucket=bucket, Key=key, Body=content, ContentType=content_type)
    except (BotoCoreError, ClientError) as error:
        raise RoigateError(
            f"cannot write {address}: {error}. It takes a bucket, credentials and s3:PutObject"
        ) from None
