"""A comparison of policies, in lines and tables."""

from dataclasses import dataclass

from roigate.domain.formatting import counted
from roigate.reports.simulation.text import Entry, Grid, data_lines, metering_lines, small_usd, span
from roigate_policies.money import usd

ORACLES = ("oracle", "near-oracle")
_FIXED = "periodic:every="
_EXPLAINED = {"default": "default (roigate's own)", "never": "never (keep the first version)"}


@dataclass(frozen=True, slots=True)
class AtPrice:
    title: str
    cost_usd: float | None
    entries: list[Entry]
    """The policies that can be run, cheapest first, and then the oracle."""
    table: Grid
    notes: list[str]
    """For each entry, what sets it apart, or nothing."""
    returns: list[str]


def windows_span(report: Entry, windows: float) -> str:
    """In days or hours where the data has times."""
    seconds = report["window_seconds"]
    return span(windows * seconds) if seconds else f"{round(windows, 1):,g} window{'s' * (windows != 1)}"


def period(report: Entry) -> str:
    return windows_span(report, report["windows"])


def every(report: Entry, windows: float) -> str:
    return f"every {windows_span(report, windows).removeprefix('1 ')}"


def short_name(report: Entry, policy: str) -> str:
    """A fixed interval in words, and any other policy by its name."""
    count = policy.removeprefix(_FIXED)
    return every(report, int(count)) if policy.startswith(_FIXED) and count.isdigit() else policy


def price_words(cost_usd: float | None) -> str:
    return f"At {'the metered price of' if cost_usd is None else usd(cost_usd)} a retrain"


def headlines(report: Entry) -> list[str]:
    """For each price, the cheapest policy that can be run, and its margin over the schedule."""
    return [_headline(report, best) for best in report["best"]]


def caveats(report: Entry) -> list[str]:
    """What the reader should know before acting on the headline."""
    lines, schedule = [], report["schedule"]
    if "price" in report:
        lines.append("Only computing is charged. Pass --retrain-cost for what a retrain really costs you.")
    if not report["yardsticks"]:
        return lines
    replayed = {run["policy"] for run in report["runs"]}
    if any(best["policy"] not in replayed for best in report["best"]):
        lines.append("That choice has hindsight: the best fixed interval is known only after the fact.")
    if schedule is None:
        lines.append("Pass --schedule to compare with how often you retrain today.")
    elif schedule["assumed"]:
        lines.append("Weekly retraining stands in for your schedule. Pass --schedule if yours differs.")
    return lines


def setting(report: Entry) -> list[str]:
    data = report.get("data")
    size = f" of {counted(data['window_rows'], 'row')}" if data else ""
    length = f" (about {span(report['window_seconds'])} each)" if report["window_seconds"] else ""
    lines = [
        *(data_lines(data) if data else ()),
        f"{counted(report['windows'], 'window')}{size}{length}, label delay {report['label_delay']}, "
        f"training time {report['training_time']}. A unit of loss costs {usd(report['loss_value'])}.",
    ]
    if not report["scoring_cost_usd"] and any(any(run["scored"]) for run in report["runs"]):
        lines.append("Scoring other versions is taken to be free. Pass --scoring-cost to charge for it.")
    if "price" in report:
        lines += metering_lines(report)
    marks = {mark["policy"] for mark in report["yardsticks"]}
    if marks & {*ORACLES}:
        lines.append("The oracle knows every loss in advance, and always serves its newest version.")
    elif marks:
        lines.append("There is no oracle here, since each version depends on those before it.")
    if "near-oracle" in marks:
        lines.append("On this much data it searches a grid, so the true oracle may be a little cheaper.")
    return lines


def by_price(report: Entry) -> list[AtPrice]:
    return [_at_price(report, best) for best in report["best"]]


def _headline(report: Entry, best: Entry) -> str:
    name, words = best["policy"], short_name(report, best["policy"])
    named = _EXPLAINED.get(name, name) if words == name else f"{name} (retrain {words})"
    start = f"{price_words(best['retrain_cost_usd'])}, the best policy that can be run is {named}"
    cost = f"Its errors and retrains cost {usd(best['total_usd'])} over {period(report)}"
    if best["against"] is None:
        return f"{start}. {cost}."
    if not best["saved_usd"]:
        return f"{start}. {cost}, and nothing that was tried beats {_baseline(report)}."
    before = best["total_usd"] + best["saved_usd"]
    share = f" ({best['saved_usd'] / before:.0%})" if before >= best["saved_usd"] > 0.005 * before else ""
    return f"{start}. {cost}, which is {small_usd(best['saved_usd'])}{share} less than {_baseline(report)}."


def _baseline(report: Entry) -> str:
    schedule = report["schedule"]
    if schedule is None:
        return "never retraining"
    gap = every(report, schedule["windows"])
    return f"{'weekly retraining' if schedule['assumed'] else 'your schedule'} ({gap})"


def _at_price(report: Entry, best: Entry) -> AtPrice:
    cost_usd = best["retrain_cost_usd"]
    runs, marks = (
        {e["policy"]: e for e in report[key] if e["retrain_cost_usd"] == cost_usd}
        for key in ("runs", "yardsticks")
    )
    entries = sorted(
        (marks | runs).values(),
        key=lambda e: (e["policy"] in ORACLES, e["total_usd"], e["policy"] != best["policy"]),
    )
    schedule, against = report["schedule"], [marks[best["against"]]] if best["against"] else []
    baseline = "never" if schedule is None else "weekly" if schedule["assumed"] else "schedule"
    header = ["policy", "total", *(f"saved vs {baseline}" for _ in against), "retrains"]
    rows = [
        [
            entry["policy"],
            usd(entry["total_usd"]),
            *(usd(other["total_usd"] - entry["total_usd"]) for other in against),
            f"{len(entry['retrains']):,}",
            *(small_usd(entry[key]) for key in ("loss_usd", "retrain_usd", "scoring_usd")),
        ]
        for entry in entries
    ]
    return AtPrice(
        title=f"{price_words(cost_usd)}, over {period(report)}",
        cost_usd=cost_usd,
        entries=entries,
        table=([*header, "errors", "retraining", "scoring"], rows),
        notes=[_note(report, best, entry["policy"]) for entry in entries],
        returns=[line for run in runs.values() for line in _returns(report, run)],
    )


def _note(report: Entry, best: Entry, policy: str) -> str:
    if policy in ORACLES:
        return "hindsight; cannot be run"
    words, schedule = short_name(report, policy), report["schedule"]
    parts = [words] if words != policy and report["window_seconds"] else []
    if schedule and policy == best["against"]:
        parts.append("weekly" if schedule["assumed"] else "your schedule")
    return ", ".join(parts + ["best"] * (policy == best["policy"]))


def _returns(report: Entry, run: Entry) -> list[str]:
    if not run["retrains"]:
        return []
    gap = windows_span(report, report["windows"] / (len(run["retrains"]) + 1))
    line = f"{run['policy']} retrained {counted(len(run['retrains']), 'time')}, on average {gap} apart"
    if "recipes" in run:
        line += f" ({picks(run['recipes'])})"
    # At a metered price the ratio runs to billions, and says nothing.
    if run["pooled_roi"] is not None and run["retrain_cost_usd"] is not None:
        verb = "saved" if run["pooled_roi"] >= 0 else "added"
        line += (
            f". Each $1 of retraining {verb} {usd(abs(run['pooled_roi']))} in errors, "
            "against the version that served before"
        )
    return [f"{line}."]


def picks(recipes: list[str]) -> str:
    return ", ".join(f"{recipes.count(name):,} by {name}" for name in dict.fromkeys(recipes))
