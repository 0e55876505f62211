"""Feature drift tests on a live model's sampled features."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime
from functools import cache
from typing import TYPE_CHECKING, Any

from roigate.control.observe import Observation
from roigate.domain.calendar import window_of
from roigate.domain.errors import InputError
from roigate.domain.settings.model import ModelSettings
from roigate.ledger.database import SqlLedger

if TYPE_CHECKING:
    from roigate.ledger.evidence.reader import SampledRow

REFERENCE_WINDOWS = 8


@cache
def drift_tests(spec: str, listed: tuple[str, ...]) -> list[str]:
    """Those that the config lists, and the one that a built-in policy reads. InputError if one cannot run."""
    from roigate.plugins.policies import read_spec
    from roigate_policies.registry import BUILT_INS, built_in

    try:
        policy = built_in(spec) if read_spec(spec).name in BUILT_INS else None
        tests = sorted({*listed, *getattr(policy, "drift_tests", ())})
        if tests:
            from roigate_policies.drift import require

            require(tests)
    except ValueError as error:
        raise InputError(str(error)) from None
    return tests


def with_drift(
    ledger: SqlLedger, seen: Observation, settings: ModelSettings, tests: Sequence[str], now: datetime
) -> Observation:
    """Test the newest whole window against those just before the serving version was made, or else after.

    Only the concept test needs labels, so only it waits for them.
    """
    if not (tests and seen.windows):
        return seen
    from roigate_policies.drift import feature_drift

    model, newest = seen.state.name, seen.windows[-1]
    trained = min(
        window_of(seen.serving_version.trained_at - settings.label_delay, settings.window), newest.index
    )
    with ledger.read() as tx:
        current = tx.evidence.features(model, newest.index, newest.index)
        (logged,) = tx.logged.numbers(model, window_of(now, settings.window) - 1, 1) or [newest.index]
        latest = (logged > newest.index and tx.evidence.features(model, logged, logged)) or current
        reference = tx.evidence.features(model, trained - REFERENCE_WINDOWS, trained - 1)
        last = min(trained + REFERENCE_WINDOWS, newest.index) - 1
        reference = reference or tx.evidence.features(model, trained, last)
    if not (current and reference):
        return seen
    names = sorted({name for row in current for name in row.features})
    unlabelled = [test for test in tests if test != "concept"]
    found = feature_drift(_matrix(reference, names), _matrix(latest, names), unlabelled)
    pair = [[row for row in rows if row.label is not None] for rows in (reference, current)]
    if "concept" in tests and all(pair):
        from roigate.evidence.values import as_array

        before, after = (as_array([row.label for row in rows if row.label is not None]) for rows in pair)
        found |= feature_drift(
            _matrix(pair[0], names), _matrix(pair[1], names), ["concept"], labels=(before, after)
        )
    return replace(seen, windows=[*seen.windows[:-1], replace(newest, drift=found)])


def _matrix(rows: Sequence["SampledRow"], names: Sequence[str]) -> Any:
    import numpy as np

    return np.array([[row.features.get(name) for name in names] for row in rows], dtype=float)
