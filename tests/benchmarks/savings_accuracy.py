"""How often the 90% range of `roigate savings` holds the true saving, in closed loop on real streams.

    python -m tests.benchmarks.savings_accuracy [--traces FOLDER] [--runs FILE]

The default policy runs on each trace, as a daemon and behind a gate, with and without scores of earlier
versions. The trace holds what the schedule's versions would have lost. It takes about three minutes, most
of them for the runs, which `--runs` keeps in a file.
"""

import argparse
import json
from dataclasses import asdict
from datetime import timedelta
from pathlib import Path

import numpy as np

from roigate.audit.history import History
from roigate.audit.payments import paid_retrains
from roigate.audit.savings.compare import compare, schedule_loss
from roigate.audit.savings.counterfactual import ERROR_FACTORS
from roigate.control.quotes import quote_external
from roigate.domain.calendar import window_of
from roigate.domain.jobs import Cost, Job, Outcome
from roigate.domain.settings.job import ExternalSettings
from roigate.domain.settings.model import ModelSettings
from roigate.domain.state import Deployment, VersionEntry
from roigate_policies import Window
from tests.audit.histories import START
from tests.benchmarks.savings_runs import RECIPE_PRICES, SCORING_PRICE, TRACES, Setup, load, run, setups

WEEK = timedelta(days=7)
"""The schedule is weekly, and windows are as long as makes that its period."""


def history_of(setup, done, folder):
    """What the ledger would hold after a run, and the true saving."""
    by_recipe, rows, delay, unit = load(setup, folder)
    made_by = {0: None} | dict(zip(done["retrains"], done["recipes"], strict=True))
    loss = by_recipe[0].copy()
    for at, recipe in made_by.items():
        loss[at] = by_recipe[list(RECIPE_PRICES).index(recipe or "usual"), at]
    factors = {at: RECIPE_PRICES.get(recipe, 1.0) for at, recipe in made_by.items()}
    length, price_usd = WEEK / setup.period, setup.price * unit
    ways = {name: ExternalSettings(extra_usd=factor * price_usd) for name, factor in RECIPE_PRICES.items()}
    recipes = {"train": ways["usual"], "recipes": ways} if len(by_recipe) > 1 else {}
    settings = ModelSettings(loss_value=1.0, window=length, schedule="0 0 * * 1", **recipes)
    first, served = window_of(START, length), done["served"]
    versions = [
        VersionEntry(
            str(at),
            START + at * length,
            START + served.index(at) * length if at in served else None,
            factors[at] * price_usd,
            recipe=recipe,
        )
        for at, recipe in made_by.items()
    ]
    windows = [
        Window(first + t, str(served[t]), {str(v): loss[v, t] for v in (served[t], *scored)}, rows, rows)
        for t, scored in enumerate(done["scored"][: len(loss) - delay])
    ]
    since, quote = (
        START + setup.start * length + timedelta(seconds=1),
        quote_external(settings.train, [each for each in versions if each.recipe in (None, "usual")]),
    )
    scoring_usd = SCORING_PRICE * unit * sum(map(len, done["scored"]))
    scoring = Job(
        id="scoring",
        model="m",
        kind="score",
        version="",
        created_at=since,
        quote=quote,
        settings={},
        outcome=Outcome(status="succeeded", cost=Cost(extra_usd=scoring_usd)),
    )
    history = History(
        model="m",
        settings=settings,
        now=START + len(loss) * length - timedelta(seconds=1) * (len(loss) % setup.period == 0),
        windows=windows,
        versions=versions,
        deployments=[
            Deployment(version=str(v), serving_from=START + t * length) for t, v in enumerate(served)
        ],
        jobs=[scoring],
        quote=quote,
        in_charge_since=since,
    )
    span = np.arange(setup.start, len(loss))
    scheduled = span // setup.period * setup.period
    skipped = len(set(scheduled) - {setup.start}) - sum(factors[at] for at in factors if at > setup.start)
    cash_usd = skipped * price_usd - scoring_usd
    return (
        history,
        cash_usd,
        cash_usd + (by_recipe[0, scheduled, span] - loss[np.array(served)[span], span]).sum(),
    )


def runs(folder, kept):
    if kept and kept.exists():
        return [(Setup(**setup), done) for setup, done in map(json.loads, kept.read_text().splitlines())]
    found = [(each, run(each, folder)) for each in setups(sorted(p.stem for p in folder.glob("*.npz")))]
    if kept:
        kept.write_text("".join(json.dumps([asdict(setup), done]) + "\n" for setup, done in found))
    return found


def measure(setup, done, folder):
    """The true total, the estimate, and the three parts of its variance."""
    history, cash_usd, total_usd = history_of(setup, done, folder)
    savings = compare(history)
    if not np.isclose(savings.cash_usd, cash_usd, atol=1e-6):
        raise RuntimeError(f"{setup}: the cash saved is {cash_usd}, and not {savings.cash_usd}")
    difference = schedule_loss(history, history.in_charge_since, paid_retrains(history))
    return total_usd, savings.total_usd, *difference.variances


def fit_factors(errors, variances, kinds):
    """The two factors of `ERROR_FACTORS` that are fitted: 90% coverage in each kind of run."""
    served, compared = (
        each.ravel() for each in np.meshgrid(np.geomspace(0.1, 2.5, 40), np.geomspace(0.04, 1, 40))
    )
    grid = np.array([np.full(len(served), ERROR_FACTORS[0]), served, compared])
    held = errors[:, None] ** 2 <= variances @ grid + 1e-9
    return grid[:, np.argmin(sum((held[kinds == each].mean(axis=0) - 0.9) ** 2 for each in set(kinds)))]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--traces", type=Path, default=TRACES)
    parser.add_argument("--runs", type=Path)
    options = parser.parse_args()
    done = runs(options.traces, options.runs)
    table = np.array([measure(*each, options.traces) for each in done])
    truth, estimate, variances = table[:, 0], table[:, 1], table[:, 2:]
    scores, gated = (np.array([getattr(setup, key) for setup, _ in done]) for key in ("scores", "gated"))
    streams, errors = np.array([setup.trace.split(".")[0] for setup, _ in done]), truth - estimate

    left_out, kinds = np.zeros(len(done)), 2 * scores + gated
    for stream in set(streams):
        own = streams == stream
        left_out[own] = variances[own] @ fit_factors(errors[~own], variances[~own], kinds[~own])
    print(f"{len(done)} runs on {len(set(streams))} streams. Fitted:", fit_factors(errors, variances, kinds))
    print(f"{'':32}{'as shipped':>34}{'fitted without the stream':>28}")
    print(f"{'':32}{'holds':>8}{'excludes 0':>12}{'wrong sign':>14}{'holds':>16}{'excludes 0':>12}")
    for name, chosen in (("with scores", scores), ("without scores", ~scores)):
        for way, own in (("", chosen), (", daemon", chosen & ~gated), (", gate", chosen & gated)):
            held, clear, again, clear_again = (
                share
                for squared in (variances @ ERROR_FACTORS + 1e-9, left_out + 1e-9)
                for share in (errors**2 <= squared, estimate**2 > squared)
            )
            wrong = (clear & (truth * estimate < 0))[own].mean()
            print(
                f"{name + way:32}{held[own].mean():8.1%}{clear[own].mean():12.1%}{wrong:14.1%}"
                f"{again[own].mean():16.1%}{clear_again[own].mean():12.1%}"
            )
    held = errors**2 <= variances @ ERROR_FACTORS + 1e-9
    print(
        "By stream:", ", ".join(f"{each} {held[streams == each].mean():.0%}" for each in sorted(set(streams)))
    )


if __name__ == "__main__":
    main()
