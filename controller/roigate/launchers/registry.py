"""Launchers by name: the built-in ones, and those of the `roigate.launchers` entry points.

Reading a config comes through here, so a launcher's own code is imported only when it is built.
"""

from collections.abc import Callable
from dataclasses import dataclass
from importlib.metadata import entry_points
from pkgutil import resolve_name

from roigate.control.ports import Launcher
from roigate.domain.errors import InputError
from roigate.domain.settings.job import ExternalSettings, JobSettings
from roigate.launchers.aws.ec2.settings import Ec2Settings
from roigate.launchers.aws.sagemaker.settings import SageMakerSettings
from roigate.launchers.base import LauncherContext
from roigate.launchers.kubernetes.settings import KubernetesSettings
from roigate.launchers.local.settings import LocalSettings

ENTRY_POINTS = "roigate.launchers"


@dataclass(frozen=True, slots=True, kw_only=True)
class LauncherType:
    settings: type[JobSettings]
    build: Callable[[LauncherContext], Launcher]
    billed: bool
    """Its workers cost money until stopped: it needs `budget.monthly_usd`, and is swept for orphans."""
    on_aws_bill: bool = False
    """`roigate reconcile` expects to find its jobs."""
    needs_price_feed: bool = False
    """`aws.prices` is then `aws` by default, unless each of its jobs states its rates."""
    aws_keys: tuple[str, ...] = ()
    """The keys of `[aws]` that must be set before it launches."""


def _built_by(module: str) -> Callable[[LauncherContext], Launcher]:
    return lambda context: resolve_name(f"roigate.launchers.{module}:build")(context)


BUILT_INS = {
    "local": LauncherType(settings=LocalSettings, build=_built_by("local.launcher"), billed=False),
    "ec2": LauncherType(
        settings=Ec2Settings,
        build=_built_by("aws.ec2.launcher"),
        billed=True,
        on_aws_bill=True,
        needs_price_feed=True,
        aws_keys=("bucket", "instance_profile"),
    ),
    "sagemaker": LauncherType(
        settings=SageMakerSettings, build=_built_by("aws.sagemaker.launcher"), billed=True, on_aws_bill=True
    ),
    "kubernetes": LauncherType(
        settings=KubernetesSettings,
        build=_built_by("kubernetes.launcher"),
        billed=True,
        needs_price_feed=True,
    ),
    "external": LauncherType(settings=ExternalSettings, build=_built_by("external"), billed=False),
}
_LOADED: dict[str, LauncherType] = {}


def launcher_names() -> list[str]:
    return list(dict.fromkeys([*BUILT_INS, *sorted(entry_points(group=ENTRY_POINTS).names)]))


def launcher_type(name: str) -> LauncherType:
    """No plugin can take the name of a built-in one."""
    return BUILT_INS.get(name) or _LOADED.get(name) or _LOADED.setdefault(name, _load(name))


def _load(name: str) -> LauncherType:
    points = {point.value: point for point in entry_points(group=ENTRY_POINTS, name=name)}
    if not points:
        raise InputError(f"there is no launcher {name[:60]!r}; choose one of {', '.join(launcher_names())}")
    if len(points) > 1:
        raise InputError(f"the launcher {name} is installed twice ({', '.join(points)}): uninstall one")
    (point,) = points.values()
    try:
        found = point.load()
    except Exception as error:
        raise InputError(f"the launcher {name} cannot be loaded from {point.value}: {error!r}") from None
    if not isinstance(found, LauncherType):
        raise InputError(f"the launcher {name} must be a LauncherType, and {point.value} is not")
    return found
