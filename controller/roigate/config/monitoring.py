"""The `[alerts]` and `[metrics]` tables of the config."""

import re
from datetime import timedelta
from typing import Annotated

from pydantic import AfterValidator, Field, SecretStr

from roigate.domain.settings.fields import PositiveDuration, SettingsTable, web_address

MAX_TIMEOUT = timedelta(seconds=30)


def _secret_address(secret: SecretStr) -> SecretStr:
    return SecretStr(web_address(secret.get_secret_value()))


def _topic(arn: str) -> str:
    if not re.fullmatch(r"arn:aws[a-z-]*:sns:[a-z0-9-]+:[0-9]{12}:[A-Za-z0-9_-]{1,256}", arn):
        raise ValueError(
            "write the ARN of a standard topic, such as arn:aws:sns:us-east-1:123456789012:roigate"
        )
    return arn


def _timeout(span: timedelta) -> timedelta:
    if span > MAX_TIMEOUT:
        raise ValueError(f"must be at most {MAX_TIMEOUT.seconds}s")
    return span


def _namespace(name: str) -> str:
    if name.startswith("AWS/") or not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9._/#: -]{0,254}", name):
        raise ValueError("write a name such as roigate or ml/roigate, which does not start with AWS/")
    return name


class AlertSettings(SettingsTable):
    webhook: Annotated[SecretStr, AfterValidator(_secret_address)] | None = Field(
        None, description="A Slack-compatible webhook URL. It is a secret: prefer `ROIGATE_ALERTS__WEBHOOK`."
    )
    sns_topic: Annotated[str, AfterValidator(_topic)] | None = Field(
        None, description="The ARN of an SNS topic."
    )
    dashboard_url: Annotated[str, AfterValidator(web_address)] | None = Field(
        None, description="Where people reach the dashboard. Alerts link to it."
    )
    timeout: Annotated[PositiveDuration, AfterValidator(_timeout)] = Field(
        timedelta(seconds=10), description="How long a channel may take to accept an alert."
    )


class MetricSettings(SettingsTable):
    cloudwatch_namespace: Annotated[str, AfterValidator(_namespace)] | None = Field(
        None, description="Publish the fleet's metrics to CloudWatch under this name, in `aws.region`."
    )
    cloudwatch_per_model: bool = Field(
        False, description="Publish each model's metrics too. CloudWatch bills for every metric."
    )
