"""What a job's settings imply about its worker."""

import re
from datetime import timedelta
from math import ceil

from roigate.domain.settings.job import JobSettings
from roigate.launchers.aws.ec2.settings import Ec2Settings
from roigate_pricing import traffic_usd


def worker_minutes(settings: Ec2Settings) -> int:
    """A worker powers itself off this long after it boots, come what may."""
    return ceil((settings.timeout + settings.overhead) / timedelta(minutes=1))


def uses_gpu(settings: Ec2Settings) -> bool:
    """Naming only GPU types asks for their drivers, as `gpus` does."""
    named = settings.instance_types
    return bool(settings.gpus or (named and all(re.match(r"(g|gr|p)\d", name) for name in named)))


def disk_gb(settings: Ec2Settings) -> int:
    return settings.disk_gb or (100 if uses_gpu(settings) else 30)


def transfer_usd(settings: JobSettings) -> float:
    return traffic_usd(settings.network_gb, settings.network_usd_per_gb)
