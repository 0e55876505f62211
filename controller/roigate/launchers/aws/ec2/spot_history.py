"""The history of spot pools. Every model's attempts go into one record, since all use the same pools."""

from datetime import timedelta

import msgspec

from roigate.launchers.aws.context import AwsContext
from roigate_pricing import SPOT, Attempt, Experience, Pool, learn
from roigate_pricing.experience import PoolRecord

FORGOTTEN_AFTER = timedelta(days=120)


def spot_experience(context: AwsContext) -> Experience:
    return _decode(context.store.recall(_name(context)))


def record_attempt(context: AwsContext, attempt: Attempt) -> None:
    def revised(stored: str | None) -> str:
        records = learn([attempt], _decode(stored)).items()
        return msgspec.json.encode([r for r in records if attempt.at - r[1].seen < FORGOTTEN_AFTER]).decode()

    if attempt.pool.market == SPOT:
        context.store.revise(_name(context), revised)


def _name(context: AwsContext) -> str:
    return f"spot-experience:{context.account.region}"


def _decode(stored: str | None) -> Experience:
    try:
        return dict(msgspec.json.decode(stored or "[]", type=list[tuple[Pool, PoolRecord]]))
    except msgspec.DecodeError:
        return {}  # Another release wrote it. It is learnt again.
