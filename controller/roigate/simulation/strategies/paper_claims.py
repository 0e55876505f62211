"""The paper's six claims: for each a stated test, and the figures for those who would judge otherwise."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Literal

import numpy as np

from roigate.simulation.learners.base import Floats
from roigate.simulation.strategies.paper import COMPARED, INTERVALS, SHOWN_INTERVAL, PaperSeries

Verdict = Literal["confirmed", "partly", "not confirmed"]

GROWS = 0.9
PAPER_PEAK = 54
SHORT_INTERVALS = 20
PAPER_DIPS = (10, 30)
NEAR = 2
LOWEST = 5
ORDERS_OF_MAGNITUDE = 100


@dataclass(frozen=True, slots=True)
class PaperClaim:
    claim: str
    test: str
    finding: str
    verdict: Verdict


def judge(results: Mapping[str, PaperSeries]) -> list[PaperClaim]:
    both = [results[name] for name in COMPARED]
    checks = (
        _error_grows,
        _roi_peaks,
        _incremental_pays,
        _short_buffers_err,
        _roi_dips,
        _evaluation_is_cheap,
    )
    return [check(both) for check in checks]


def _error_grows(both: list[PaperSeries]) -> PaperClaim:
    trends = [float(np.corrcoef(INTERVALS, each.mean_loss.argsort().argsort())[0, 1]) for each in both]
    least = [INTERVALS[each.mean_loss.argmin()] for each in both]
    return PaperClaim(
        "Error grows with the interval, and is least at 1.",
        f"rank correlation with the interval over {GROWS}; least error at 1",
        _each(lambda at: f"correlation {trends[at]:.2f}, least at {least[at]}"),
        _verdict(*(trend > GROWS for trend in trends), *(interval == 1 for interval in least)),
    )


def _roi_peaks(both: list[PaperSeries]) -> PaperClaim:
    peaks = [INTERVALS[each.roi.argmax()] for each in both]
    inside = [INTERVALS[0] < peak < INTERVALS[-1] for peak in peaks]
    return PaperClaim(
        f"ROI peaks in between, at {PAPER_PEAK}.",
        f"equation 7 peaks at neither end; within a quarter of {PAPER_PEAK} for either strategy",
        _each(lambda at: f"peak at {peaks[at]} (equation 6 at {INTERVALS[both[at].mean_roi.argmax()]})"),
        _verdict(*inside, any(abs(peak - PAPER_PEAK) <= PAPER_PEAK / 4 for peak in peaks)),
    )


def _incremental_pays(both: list[PaperSeries]) -> PaperClaim:
    higher = int((both[0].roi > both[1].roi).sum())
    return PaperClaim(
        "The incremental strategy has the higher ROI.",
        "at most intervals; at each strategy's peak",
        f"higher at {higher} of {len(INTERVALS)} intervals; "
        + _each(lambda at: f"peak {both[at].roi.max():,.0f}"),
        _verdict(2 * higher > len(INTERVALS), both[0].roi.max() > both[1].roi.max()),
    )


def _short_buffers_err(both: list[PaperSeries]) -> PaperClaim:
    short = [each.mean_loss[:SHORT_INTERVALS] for each in both]
    worse = int((short[1] > short[0]).sum())
    return PaperClaim(
        "Nonincremental is less accurate at short intervals.",
        f"at most of the intervals 1 to {SHORT_INTERVALS}",
        f"less accurate at {worse} of {SHORT_INTERVALS}; "
        + _each(lambda at: f"mean error {short[at].mean():.3g}"),
        _verdict(2 * worse > SHORT_INTERVALS),
    )


def _roi_dips(both: list[PaperSeries]) -> PaperClaim:
    lowest = [_lowest(each.episode_roi) for each in both]
    return PaperClaim(
        f"At interval {SHOWN_INTERVAL}, ROI dips near adaptations {PAPER_DIPS[0]} and {PAPER_DIPS[1]}.",
        f"one of the {LOWEST} lowest of {len(both[0].episode_roi)} is within {NEAR} of each",
        _each(lambda at: f"lowest at {', '.join(map(str, lowest[at]))}"),
        _verdict(*(any(abs(low - dip) <= NEAR for low in lows) for lows in lowest for dip in PAPER_DIPS)),
    )


def _evaluation_is_cheap(both: list[PaperSeries]) -> PaperClaim:
    ratios = [each.adaptation_ram_seconds / each.evaluation_ram_seconds for each in both]
    return PaperClaim(
        "Evaluation costs orders of magnitude less than adaptation.",
        f"at least {ORDERS_OF_MAGNITUDE} times less, at some intervals; at all",
        _each(
            lambda at: (
                f"{ratios[at].min():,.1f} to {ratios[at].max():,.0f} times less, "
                f"median {np.median(ratios[at]):,.0f}"
            )
        ),
        _verdict(*(pick(each) >= ORDERS_OF_MAGNITUDE for each in ratios for pick in (np.min, np.max))),
    )


def _lowest(episode_roi: Floats) -> list[int]:
    return [int(position) + 1 for position in episode_roi.argsort()[:LOWEST]]


def _each(finding: Callable[[int], str]) -> str:
    return "; ".join(f"{name}: {finding(at)}" for at, name in enumerate(COMPARED))


def _verdict(*parts: object) -> Verdict:
    return "confirmed" if all(parts) else "partly" if any(parts) else "not confirmed"
