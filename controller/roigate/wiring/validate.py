"""Faults in a config that only show when what it names is loaded."""

from collections.abc import Callable

from roigate.config.schema import Config
from roigate.domain.errors import InputError
from roigate.engines.registry import check_installed
from roigate.plugins.policies import fingerprint, read_spec
from roigate.plugins.sandbox import Sandbox
from roigate.wiring.feature_drift import drift_tests
from roigate_policies.registry import BUILT_INS


def verify(config: Config, sandbox: Sandbox, prices: Callable[[], object]) -> None:
    """A name must be known. No plugin is run: a file that is broken or gone holds only its own models."""
    for policy, name in {model.policy: name for name, model in config.models.items()}.items():
        try:
            if (spec := read_spec(policy)).name in BUILT_INS:
                sandbox.check(policy)
            elif not spec.is_file:
                fingerprint(policy, config.folder)
        except InputError as error:
            raise InputError(f"{config.path.name}: models.{name}.policy: {error}") from None
    for name, model in config.models.items():
        try:
            drift_tests(model.policy, model.drift_tests)
        except InputError as error:
            raise InputError(f"{config.path.name}: models.{name}.drift_tests: {error}") from None
        try:
            if model.tables:
                check_installed(model.tables)
        except InputError as error:
            raise InputError(f"{config.path.name}: models.{name}.{error}") from None
    try:
        prices()
    except InputError as error:
        raise InputError(f"{config.path.name}: aws.prices: {error}") from None
