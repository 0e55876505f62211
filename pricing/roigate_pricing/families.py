"""What an instance type's name says about it."""

import re

_BURSTABLE = r"t\d"  # Throttled, or billed extra.
_OBSOLETE = r"[cmr][1-4](?!\w)|a1(?!\w)|c[cr][12]|[di]2(?!\w)"
_RESTRICTED = r"mac|hpc"  # Dedicated hosts, or access on request.
# NVIDIA's open-source driver has no support for GPUs before the T4, nor for a fraction of one.
_OLD_OR_FRACTIONAL_GPU = r"g[23]|p[23]|gr?6f"
_OTHER_ACCELERATOR = r"g4ad|inf|trn|dl\d|f\d|vt\d"
_SPECIAL_DRIVER = re.compile(f"{_OLD_OR_FRACTIONAL_GPU}|{_OTHER_ACCELERATOR}")
_UNUSUAL = re.compile("|".join((_BURSTABLE, _OBSOLETE, _RESTRICTED, _SPECIAL_DRIVER.pattern)))
_QUOTA_GROUP = re.compile(r"inf|trn|dl|hpc|mac|vt|[fgpux]")


def is_unusual(name: str) -> bool:
    """Cheap on paper and wrong for most training. It is also true of a pattern that starts like one."""
    return bool(_UNUSUAL.match(name))


def needs_special_driver(name: str) -> bool:
    """Whether its accelerator is one that NVIDIA's open-source driver cannot run."""
    return bool(_SPECIAL_DRIVER.match(name))


def has_nvidia_gpu(name: str) -> bool:
    return bool(re.match(r"(?!g4ad)(gr?|p)\d", name))


def quota_group(name: str) -> str:
    """Types of one group count against the same vCPU quota, of which each market has its own."""
    found = _QUOTA_GROUP.match(name)
    return found[0].replace("vt", "g") if found else "standard"
