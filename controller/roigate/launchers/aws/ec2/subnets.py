"""The subnets that workers may start in. They are remembered, so that a quote needs no call."""

from collections.abc import Iterable
from dataclasses import dataclass

import msgspec

from roigate.domain.errors import InputError
from roigate.launchers.aws.context import AwsContext


@dataclass(frozen=True, slots=True)
class Subnet:
    id: str
    zone: str
    public_ipv4: bool


def look_up_subnets(context: AwsContext) -> tuple[Subnet, ...]:
    """Those with the most free addresses come first."""
    default = {"Filters": [{"Name": "default-for-az", "Values": ["true"]}]}
    which = {"SubnetIds": list(context.subnets)} if context.subnets else default
    found = context.account.items("ec2", "describe_subnets", "Subnets", **which)
    subnets = tuple(
        Subnet(each["SubnetId"], each["AvailabilityZone"], each["MapPublicIpOnLaunch"])
        for each in sorted(found, key=lambda each: -each["AvailableIpAddressCount"])
        # Local Zones have prices of their own.
        if each["AvailabilityZone"][:-1] == context.account.region
    )
    if not subnets:
        raise InputError(
            f"there is no subnet to launch in: name some of {context.account.region} in aws.subnets"
        )
    if set(subnets) != set(known_subnets(context)):
        context.store.revise(_name(context), lambda _: msgspec.json.encode((_key(context), subnets)).decode())
    return subnets


def known_subnets(context: AwsContext) -> tuple[Subnet, ...]:
    """Empty until they have been looked up."""
    stored = context.store.recall(_name(context)) or '["", []]'
    key, subnets = msgspec.json.decode(stored, type=tuple[str, tuple[Subnet, ...]])
    return subnets if key == _key(context) else ()


def subnet_in(subnets: Iterable[Subnet], zone: str | None) -> Subnet:
    return next(subnet for subnet in subnets if subnet.zone == zone)


def _name(context: AwsContext) -> str:
    return f"subnets:{context.account.region}"


def _key(context: AwsContext) -> str:
    return " ".join(context.subnets)
