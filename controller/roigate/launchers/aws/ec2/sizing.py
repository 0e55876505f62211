"""The size of a job's worker: its time limit, hardware, disk and traffic."""

from collections.abc import Iterable
from datetime import timedelta
from math import ceil

from roigate.domain.settings.job import JobSettings
from roigate.launchers.aws.ec2.settings import Ec2Settings
from roigate_pricing import Needs, traffic_usd


def worker_minutes(settings: Ec2Settings) -> int:
    """A worker powers itself off this long after it boots, come what may."""
    return ceil((settings.timeout + settings.overhead) / timedelta(minutes=1))


def needs_of(settings: Ec2Settings, zones: Iterable[str] = ()) -> Needs:
    return Needs(
        memory_gib=settings.memory_gib or 0,
        vcpus=settings.vcpus,
        gpus=settings.gpus,
        gpu_memory_gib=settings.gpu_memory_gib,
        architecture=settings.architecture,
        instance_types=settings.instance_types,
        zones=tuple(sorted(set(zones))),
        markets=settings.markets,
        special_drivers=settings.ami is not None,
    )


def disk_gb(settings: Ec2Settings) -> int:
    """It is priced before the type is chosen, so it has room for a GPU's image wherever one may be used."""
    return settings.disk_gb or (100 if needs_of(settings).allows_gpus else 30)


def transfer_usd(settings: JobSettings) -> float:
    return traffic_usd(settings.network_gb, settings.network_usd_per_gb)
