"""River's detectors, on a series of losses in any unit."""

from collections.abc import Sequence
from itertools import pairwise
from math import fsum, pi, sqrt
from statistics import NormalDist, fmean, median

from roigate_policies.drift.names import LOSS_DETECTORS, LossDetector, require

MIN_LOSSES = 8
"""A shorter series raises no alarm, because its noise is not known."""
MAX_ALIKE = 0.7
"""The most correlation between neighbouring windows that is put down to noise. More is drift."""
CYCLES = (7, 24)
"""A week of days and a day of hours, in windows."""


def loss_noise(losses: Sequence[float], rows: Sequence[float]) -> float:
    """The standard deviation of one row's loss, from mean losses and the rows behind each.

    It uses steps between neighbours, so a trend or a single break hardly inflates it.
    """
    steps = [(b - a) ** 2 / (1 / m + 1 / n) for (a, m), (b, n) in pairwise(zip(losses, rows, strict=True))]
    noise = sqrt(fmean(steps)) if steps else 0.0
    # Rounding error in a constant series is not noise to measure changes against.
    return max(noise, 1e-9 * fsum(abs(loss) * sqrt(n) for loss, n in zip(losses[:1], rows, strict=False)))


def loss_alarm(
    losses: Sequence[float], detector: LossDetector = "page-hinkley", rows: Sequence[float] | None = None
) -> int | None:
    """The position at which `detector` first sees the loss rise, or None.

    `losses` are means per row, oldest first, and `rows` the labelled rows behind each. The detector
    starts afresh on every call, so there is no state to store, and restated losses are taken in.
    """
    require([detector], LOSS_DETECTORS)
    rows = [1.0] * len(losses) if rows is None else rows
    if len(losses) < MIN_LOSSES or not (noise := loss_noise(losses, rows)):
        return None
    mean = fmean(losses, rows)
    scores = [(loss - mean) * sqrt(n) / noise for loss, n in zip(losses, rows, strict=True)]
    swing = _swing(scores)
    watch = {"page-hinkley": _page_hinkley, "adwin": _adwin, "ddm": _ddm}[detector]
    return watch([score / swing for score in scores])


def _swing(scores: list[float]) -> float:
    """How much further sums of these scores wander than their steps suggest, because neighbours are alike.

    Where neighbours correlate at r, steps over two windows vary 1 + r times as much as steps over one.
    """

    def distances(lag: int) -> list[float]:
        steps = [later - earlier for earlier, later in zip(scores, scores[lag:], strict=False)]
        usual = median(steps)
        return sorted(abs(step - usual) for step in steps)

    # From distances to the usual step, without the largest, so that neither a trend nor a break counts.
    near, far = (pi / 2 * fmean(distances(lag)[:-lag]) ** 2 for lag in (1, 2))
    # A cycle makes neighbours alike too, but it comes round again and does not wander.
    cycles = (median(distances(lag)) for lag in CYCLES if 3 * lag <= len(scores))
    if near <= 1e-9 or any(each < 0.6 * median(distances(2)) for each in cycles):
        return 1.0
    alike = min(max(far / near - 1, 0.0), MAX_ALIKE)
    return max(sqrt(near / 2 * (1 + alike)) / (1 - alike), 1.0)


def _page_hinkley(scores: list[float]) -> int | None:
    from river.drift import PageHinkley

    detector = PageHinkley(min_instances=4, delta=0.5, threshold=7.0, mode="up")
    for position, score in enumerate(scores):
        detector.update(score)
        if detector.drift_detected:
            return position
    return None


def _adwin(scores: list[float]) -> int | None:
    from river.drift import ADWIN

    detector = ADWIN(delta=0.01, clock=1, min_window_length=2, grace_period=4)
    for position, score in enumerate(scores):
        before = detector.estimation
        detector.update(score)
        if detector.drift_detected and detector.estimation > before:
            return position
    return None


def _ddm(scores: list[float]) -> int | None:
    from river.drift.binary import DDM

    # DDM watches an error rate, so each loss becomes one: the chance that it is over a deviation too high.
    error_rate, start = NormalDist(mu=1.0).cdf, fmean(scores[:MIN_LOSSES])
    detector = DDM(warm_start=MIN_LOSSES)
    for position, score in enumerate(scores):
        detector.update(error_rate(score - start))  # type: ignore[arg-type]
        if detector.drift_detected:
            return position
    return None
