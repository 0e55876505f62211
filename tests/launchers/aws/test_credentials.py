"""A daemon can start before its machine's credentials are there."""

import subprocess
import sys

pytest_plugins = ["tests.moto_server"]

LATE = """
import os
from datetime import UTC, datetime

from roigate.launchers.aws.client import Account
from roigate_pricing.aws import AwsFeed

keys = {name: os.environ.pop(name) for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY")}
account, feed = Account("us-east-1"), AwsFeed("us-east-1")
for _ in range(2):
    for call in (lambda: account.call("ec2", "describe_subnets"), lambda: feed.spot(datetime.now(UTC))):
        try:
            call()
            print("answered")
        except Exception as error:
            print("none" if "Unable to locate credentials" in str(error) else error)
    os.environ.update(keys)
"""


def test_credentials_that_come_late_are_used_without_a_restart(aws):
    done = subprocess.run([sys.executable, "-c", LATE], capture_output=True, text=True, check=True)
    assert done.stdout.splitlines() == ["none", "none", "answered", "answered"]
