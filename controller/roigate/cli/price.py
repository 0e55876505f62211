"""`roigate price`: what a job costs on one type, or where it is cheapest."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from roigate.cli.file_options import FileOptions
from roigate.cli.option_groups import with_option_groups
from roigate.cli.output import ConfigOption, JsonOption, print_json, print_table, say

if TYPE_CHECKING:
    from roigate_pricing import PriceList, PriceSource
    from roigate_pricing.estimate import Estimate


def _option(text: str, metavar: str | None = None) -> Any:
    return typer.Option(help=text, metavar=metavar, show_default=False)


@with_option_groups
def price(
    *,
    instance_type: Annotated[str | None, _option("The type to price, such as m5.large.", "TYPE")] = None,
    memory_gib: Annotated[
        float | None, _option("Find the cheapest placements with this much memory.", "GIB")
    ] = None,
    duration: Annotated[
        str, typer.Option("--duration", metavar="DURATION", help="The whole billed time, boot included.")
    ] = "1h",
    region: Annotated[str | None, _option("If unset: the config's, or us-east-1.", "REGION")] = None,
    market: Annotated[
        Literal["on-demand", "spot"] | None, _option("If unset: on-demand for a type, both for placements.")
    ] = None,
    prices: Annotated[
        str | None, _option("builtin, aws or a file. If unset: the config's, or builtin.", "SOURCE")
    ] = None,
    zone: Annotated[list[str] | None, _option("Only this zone. Repeatable.", "ZONE")] = None,
    labels: Annotated[float, _option("Labels bought for the job.", "N")] = 0,
    label_usd: Annotated[float | None, _option("The price of one label.", "USD")] = None,
    disk_gb: Annotated[float, _option("The size of its gp3 disk.", "GB")] = 0,
    public_ipv4: Annotated[bool, typer.Option("--public-ipv4", help="It has a public address.")] = False,
    network_gb: Annotated[float, _option("Data sent over a charged network.", "GB")] = 0,
    network_usd_per_gb: Annotated[float | None, _option("Its price, if not the internet's.", "USD")] = None,
    vcpus: Annotated[int, _option("Placements: the processors needed.", "N")] = 0,
    gpus: Annotated[int, _option("Placements: the GPUs needed.", "N")] = 0,
    architecture: Annotated[
        Literal["x86_64", "arm64"] | None, _option("Placements: x86_64 if unset.")
    ] = None,
    checkpoint: Annotated[
        str | None, _option("Placements: the time between checkpoints.", "DURATION")
    ] = None,
    staleness_usd_per_hour: Annotated[float, _option("Placements: what each hour's delay loses.", "USD")] = 0,
    top: Annotated[
        int, typer.Option(min=1, max=1000, metavar="N", help="Placements: how many of each market.")
    ] = 5,
    config: ConfigOption = None,
    as_json: JsonOption = False,
    file_options: FileOptions,
) -> None:
    """Show the cost of a job, or with --memory-gib its cheapest placements."""
    from datetime import UTC, datetime

    from roigate.domain.errors import InputError
    from roigate.launchers.prices import pricing_errors
    from roigate_pricing import ON_DEMAND, SPOT, Attachments, Needs, charged_tiers
    from roigate_pricing.estimate import cheapest_placements, named_type
    from roigate_pricing.prices import require_amounts

    placing = memory_gib is not None or bool(vcpus or gpus)
    if not placing and not instance_type:
        raise InputError("name a type with --instance-type m5.large, or a size with --memory-gib 8")
    if labels and label_usd is None:
        raise InputError("--labels needs its price: add --label-usd")
    hours = _hours("--duration", duration)
    name = (instance_type or "").strip().lower()
    now = datetime.now(UTC).replace(microsecond=0)
    with pricing_errors():
        require_amounts(labels=labels, label_usd=label_usd, network_usd_per_gb=network_usd_per_gb)
        needs = Needs(
            memory_gib=memory_gib or 0,
            vcpus=vcpus,
            gpus=gpus,
            architecture=architecture,
            instance_types=(name,) if name else (),
            zones=tuple(zone or ()),
            markets=(market,) if market else (SPOT, ON_DEMAND),
        )
        attachments = Attachments(
            disk_gb=disk_gb,
            public_ipv4=public_ipv4,
            transfer_gb=network_gb,
            transfer_tiers=charged_tiers(network_usd_per_gb),
        )
        price_list = _read(prices, region, config, file_options)
        labels_usd = labels * (label_usd or 0.0)
        if placing:
            estimates = cheapest_placements(
                price_list,
                needs,
                hours=hours,
                attachments=attachments,
                labels_usd=labels_usd,
                checkpoint_hours=_hours("--checkpoint", checkpoint) if checkpoint else None,
                staleness_usd_per_hour=staleness_usd_per_hour,
                per_market=top,
                now=now,
            )
        else:
            estimates = [
                named_type(price_list, name, market or ON_DEMAND, needs.zones, hours, attachments, labels_usd)
            ]
    if as_json:
        left_out = [pool._asdict() | {"why": why} for pool, why in price_list.problems.items()]
        print_json(vars(estimates[0]) | ({"placements": estimates, "left_out": left_out} if placing else {}))
        return
    (_show_placements if placing else _show_one)(estimates, duration)
    for dated in dict.fromkeys((one.market, f"{one.as_of:%Y-%m-%d}") for one in estimates):
        say(f"Source of {dated[0]} prices: {price_list.source}, as of {dated[1]}.")
    if placing and price_list.problems:
        pool, why = next(iter(price_list.problems.items()))
        say(f"Unusable prices left out: {len(price_list.problems)}, such as {pool.instance_type}: {why}.")
    if not (disk_gb or public_ipv4):
        say("A disk and a public address are extra: add --disk-gb and --public-ipv4.")


def _hours(option: str, text: str) -> float:
    from roigate.domain.durations import parse_duration
    from roigate.domain.errors import InputError

    try:
        hours = parse_duration(text).total_seconds() / 3600
    except InputError as error:
        raise InputError(f"{option}: {error}") from None
    if not hours:
        raise InputError(f"{option} must be longer than zero, such as 2h")
    return hours


def _read(prices: str | None, region: str | None, config: Path | None, options: FileOptions) -> "PriceList":
    from datetime import UTC, datetime

    from roigate_pricing import FeedError, StalePricesError

    source = _source(prices, region, config, options)
    now, trouble = datetime.now(UTC).replace(microsecond=0), None
    try:
        source.refresh(now)
    except FeedError as error:
        trouble = error
    try:
        price_list = source.read(now)
    except StalePricesError as error:
        raise trouble or error from None
    if trouble:
        say(f"warning: these are the last good prices: {trouble}", error=True)
    return price_list


def _source(prices: str | None, region: str | None, path: Path | None, options: FileOptions) -> "PriceSource":
    """With a config, the daemon's own prices and discounts, under whatever the options change."""
    is_file = prices not in (None, "aws", "builtin")
    if path is None and not Path("roigate.toml").exists():
        from roigate.wiring.prices import price_source, user_cache_folder

        return price_source(
            prices or "builtin",
            region or "us-east-1",
            cache_folder=user_cache_folder(),
            file_format=options.format() if is_file else None,
        )

    from roigate.config.load import load_config
    from roigate.wiring.app import App

    config = load_config(path)
    changes = {
        "prices": str(Path(prices).absolute()) if prices and is_file else prices or config.aws.prices,
        "region": region or config.aws.region,
        "prices_format": options.format(config.aws.prices_format),
    }
    return App(config.model_copy(update={"aws": config.aws.model_copy(update=changes)})).prices


def _show_one(estimates: "list[Estimate]", duration: str) -> None:
    from roigate_policies.money import usd

    (one,) = estimates
    memory = "" if one.ram_hours is None else f", {one.ram_hours:,.9g} RAM-hours"
    say(f"{one.instance_type} {one.market} in {one.zone or one.region} for {duration}{memory}\n")
    beside = {
        "disk": one.disk_usd,
        "address": one.ipv4_usd,
        "network": one.network_usd,
        "labels": one.labels_usd,
    }
    print_table(
        ("item", "cost"),
        [
            (f"instance at ${one.usd_per_hour:.6g} an hour", usd(one.instance_usd)),
            *((item, usd(amount)) for item, amount in beside.items() if amount),
            ("total", usd(one.total_usd)),
        ],
    )
    say()


def _show_placements(estimates: "list[Estimate]", duration: str) -> None:
    from roigate_policies.money import usd

    say(f"Cheapest placements in {estimates[0].region} for {duration}\n")
    print_table(
        ("type", "zone", "market", "vCPUs", "GiB", "GPUs", "an hour", "total", "expected"),
        (
            (
                one.instance_type,
                one.zone or "any",
                one.market,
                *("?" if size is None else f"{size:g}" for size in (one.vcpus, one.memory_gib, one.gpus)),
                f"${one.usd_per_hour:.4f}",
                usd(one.total_usd),
                usd(one.expected_usd),
            )
            for one in estimates
        ),
        text_columns=3,
    )
    say("\nTotal is one uninterrupted run. Expected allows for spot interruptions.")
