"""The trial of recipes, in lines and a table."""

from roigate.reports.simulation.comparison_text import every, period, picks, price_words
from roigate.reports.simulation.text import NO_TIMES, Entry, Grid, small_usd
from roigate_policies.money import usd


def title(report: Entry) -> str:
    price = price_words(report["recipe_trial"]["retrain_cost_usd"]).replace("At", "at", 1)
    return f"Ways to retrain (recipes), {price}, over {period(report)}"


def finding(report: Entry) -> str:
    trial = report["recipe_trial"]
    best, usual = trial["recipes"][0], _usual(trial)
    start = f"The best way to retrain is {best['name']}: {best['method']}"
    if best["total_usd"] == usual["total_usd"]:
        return f"No other way to retrain beats {usual['name']}: {usual['method']}."
    saved = small_usd(usual["total_usd"] - best["total_usd"])
    return (
        f"{start}. Run {every(report, best['every'])}, it costs {saved} less over {period(report)} "
        f"than the usual way, which is to {usual['method']}."
    )


def table(report: Entry) -> tuple[Grid, list[str]]:
    """With a note for each row, which says what the recipe does."""
    trial = report["recipe_trial"]
    usual = _usual(trial)
    rows = [
        [
            each["name"],
            usd(each["total_usd"]),
            usd(usual["total_usd"] - each["total_usd"]),
            every(report, each["every"]),
            usd(each["loss_usd"]),
            small_usd(each["retrain_usd"]),
        ]
        for each in trial["recipes"]
    ]
    header = ["recipe", "total", f"saved vs {usual['name']}", "retrained", "errors", "retraining"]
    return (header, rows), [each["method"] for each in trial["recipes"]]


def advice(report: Entry) -> list[str]:
    trial, lines = report["recipe_trial"], []
    if trial["retrain_cost_usd"] is not None and "recipes" not in report:
        lines.append(
            "Every recipe is charged the same. To price them apart, pass each as --recipe NAME=FACTOR."
        )
    if run := trial["run"]:
        chosen = f"Its retrains: {picks(run['recipes'])}" if run["recipes"] else "It never retrains"
        lines.append(
            f"With the config below, {trial['policy']} costs {usd(run['total_usd'])} over {period(report)}. "
            f"{chosen}. These recipes were picked with hindsight."
        )
    lines.append("In the config, put your own training command in place of train.py.")
    return lines + [NO_TIMES] * (not report["data"]["row_time_known"])


def _usual(trial: Entry) -> Entry:
    recipes: list[Entry] = trial["recipes"]
    return next(each for each in recipes if each["name"] == trial["usual"])
