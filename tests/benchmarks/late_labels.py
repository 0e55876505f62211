"""The recorded streams with late and uneven labels, through the ledger and the default policy.

python -m tests.benchmarks.late_labels [--only STREAM]

Each run is set against the same predictions with every label there at once. A version is trained every two
weeks, and the one before it runs as a shadow.
"""

import argparse
import tempfile
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from roigate.cli.output import print_table
from roigate.control.candidates import evaluate
from roigate.domain.records import Label, Prediction
from roigate.operations.audit import audit_model
from tests.benchmarks.real_streams import real_streams
from tests.site import DAY, START, Site

FIRST, BREAK, END = 28, 145, 180
"""Days. The last version is trained on day 140."""
EVERY, HORIZONS, NEGATIVES_AFTER = 14, 14, 30
CHECKS = range(BREAK, END, 7)
AUDIT_PRICES = (0.1, 1, 10)
"""Of a retrain, in windows of loss."""
OPPOSITE = {"slow-down", "speed-up"}


@dataclass
class Logs:
    predictions: list
    labels: list
    """Each with the day on which it comes."""
    window_loss: float


def logs_of(stream, *, broken):
    """A break turns a classifier's answers round, and adds three times the usual error to a forecast."""
    size = min(len(stream.y) // (END + HORIZONS), 100) if stream.classes else 24
    random, models = np.random.default_rng(0), {}

    def rows(first, last=None):
        return np.arange(first * size, (last or first + 1) * size)

    answers = []
    for day in range(FIRST, END):
        born = min(day, BREAK) // EVERY * EVERY
        for version in range(born, max(born - 2 * EVERY, FIRST - 1), -EVERY):
            if version not in models:
                models[version] = stream.fit(rows(version - FIRST, version))
            predict = models[version]
            if stream.classes:
                answers.append((day, day, version, version != born, predict(rows(day))))
                continue
            # A forecast carries today's error forward, which helps less the further it looks.
            error = (stream.y[rows(day)] - predict(rows(day))).mean()
            for target in range(day + 1, day + HORIZONS + 1):
                answers.append((day, target, version, version != born, predict(rows(target)) + error))
    errors = [np.abs(said - stream.y[rows(target)]) for _, target, _, shadow, said in answers if not shadow]
    usual, predictions = float(np.mean(errors)), []
    for day, target, version, shadow, said in answers:
        if broken and day >= BREAK:
            said = 1 - said if stream.classes else said + 3 * usual
        time = START + day * DAY
        predictions += [
            Prediction(f"{day}-{row}", time, f"v{version}", value, shadow, label_id=str(row))
            for row, value in zip(rows(target).tolist(), said.tolist(), strict=True)
        ]
    labels = []
    for row in rows(FIRST, END + HORIZONS * (not stream.classes)).tolist():
        lag = min(int(random.exponential(3)), NEGATIVES_AFTER) if stream.y[row] else NEGATIVES_AFTER
        labels.append((row // size + lag * stream.classes, row, float(stream.y[row])))
    return Logs(predictions, labels, float(np.sum(errors)) / (END - FIRST))


class Run:
    """A ledger that gets each day's records on the morning after."""

    def __init__(self, stack, stream, logs, kind):
        self.kind, self.logs, self.day = kind, logs, 0
        self.loss = "zero-one" if stream.classes else "absolute"
        self.site = Site(Path(stack.enter_context(tempfile.TemporaryDirectory())), "", dry_run=True)
        stack.callback(self.site.close)
        self.configure(logs.window_loss)
        if kind == "clean":
            self.put(logs.predictions, [Label(str(row), value) for _, row, value in logs.labels], END + 1)

    def configure(self, price_usd, delay=0):
        events = "records.default_label = 0" * ("events" in self.kind)
        delay = NEGATIVES_AFTER if self.kind == "events only" else delay
        self.site.configure(
            f'[models.m]\nloss = "{self.loss}"\nloss_value = 1\nschedule = "0 0 1,15 * *"\n{events}\n'
            f'label_delay = "{delay}d"\ntrain.extra_usd = {price_usd}\n',
            dry_run=True,
        )

    def put(self, predictions, labels, day):
        self.site.app.ingestor.load(
            "m", [("predictions", predictions), ("labels", labels)], START + day * DAY
        )

    def on(self, day):
        """What the policy sees and says that morning."""
        if self.kind != "clean" and day > self.day:
            since, until, timed = START + self.day * DAY, START + day * DAY, "untimed" not in self.kind
            labels = [
                Label(str(row), value, START + come * DAY if timed else None)
                for come, row, value in self.logs.labels
                if self.day <= come < day and (value or "events" not in self.kind)
            ]
            self.put([each for each in self.logs.predictions if since <= each.time < until], labels, day)
            self.day = day
        return evaluate(self.site.controller, "m", START + day * DAY)

    def scaled_windows(self):
        """Each loss scaled from the labelled rows to all, with no allowance for which came first."""
        with self.site.app.ledger.read() as tx:
            return tx.evidence.windows("m", last=10**9, limit=128)

    def verdicts(self, day):
        for windows in AUDIT_PRICES:
            self.configure(windows * self.logs.window_loss)
            yield audit_model(self.site.app, "m", START + day * DAY).verdict

    def days_to_act(self):
        days = (day - BREAK for day in range(BREAK + 1, END + 1) if self.on(day).advice.proposal.retrain)
        return next(days, f"over {END - BREAK}")


def excess(windows, truth):
    true = sum(truth[window.index] for window in windows)
    return sum(window.loss for window in windows) / true - 1 if true else 0.0


def compare(stream):
    """A table's rows. A retrain costs a little more than it would ever save on the clean, unbroken stream."""
    kinds = ["chargebacks", "chargebacks, untimed", "events only", "events only, no label_delay"]
    kinds = kinds if stream.classes else ["horizons", "horizons, untimed"]
    whole, broken = (logs_of(stream, broken=each) for each in (False, True))
    with ExitStack() as stack:
        clean = Run(stack, stream, whole, "clean")
        truth = {
            window.index: window.loss for day in (BREAK - 40, END) for window in clean.on(day).seen.windows
        }
        gains = [clean.on(day).advice.proposal.net_usd for day in range(BREAK - NEGATIVES_AFTER, END)]
        price_usd, right = 1.25 * (max(gains) + whole.window_loss), list(clean.verdicts(CHECKS[-1]))
        waiting = Run(stack, stream, broken, "clean")
        waiting.configure(price_usd)
        at_once = waiting.days_to_act()
        waiting.configure(price_usd, NEGATIVES_AFTER if stream.classes else HORIZONS)
        waited = waiting.days_to_act()
        for kind in kinds:
            run, errors, naive, young, retrains = Run(stack, stream, whole, kind), [], [], [], 0
            run.configure(price_usd)
            for day in CHECKS:
                found = run.on(day)
                windows, corrected = found.seen.windows, found.seen.labels.corrected
                errors.append(excess(windows, truth))
                naive.append(excess(run.scaled_windows(), truth))
                young += windows[len(windows) - corrected :]
                retrains += found.advice.proposal.retrain
            pairs = list(zip(right, run.verdicts(CHECKS[-1]), strict=True))
            hit = Run(stack, stream, broken, kind)
            hit.configure(price_usd)
            yield [
                stream.name,
                kind,
                f"{max(errors, key=abs):+.1%}",
                f"{excess(young, truth):+.1%}" if young else "-",
                f"{max(naive, key=abs):+.1%}",
                f"{sum(a == b for a, b in pairs)}/{sum({a, b} == OPPOSITE for a, b in pairs)}",
                str(retrains),
                f"{at_once} / {'-' if kind == 'events only' else hit.days_to_act()} / {waited}",
            ]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="")
    only = parser.parse_args().only
    rows = [row for stream in real_streams() if only in stream.name for row in compare(stream)]
    heads = ["mean loss", "corrected windows", "only scaled", "verdicts same/opposite", "needless retrains"]
    print_table(["stream", "labels", *heads, "days to act: clean / these / waiting"], rows, text_columns=2)


if __name__ == "__main__":
    main()
