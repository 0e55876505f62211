"""How often the alert on shifted inputs opens on the recorded streams, and which injected faults it catches.

python -m tests.benchmarks.input_shifts [--list]
"""

import argparse
from collections import Counter

import numpy as np

from roigate.cli.output import print_table, say
from roigate_policies.drift import feature_drift
from roigate_policies.drift.shifts import MAX_REFERENCE, MIN_REFERENCE, lasting_shifts, summarise
from tests.benchmarks.real_streams import real_streams

WINDOWS, SAMPLE, TRIALS = 240, 256, 40
FAULTS = {
    "x1000": lambda values, _: values * 1000,
    "/1000": lambda values, _: values / 1000,
    "+5 sd": lambda values, sd: values + 5 * sd,
    "all 0": lambda values, _: values * 0,
    "blank": lambda values, _: values * np.nan,
}


def windows_of(stream, random):
    """Each a sample of its inputs, and of the predictions of a model of the first tenth of the stream."""
    predictions = stream.fit(slice(len(stream.y) // 10))(slice(None))
    table = np.column_stack([stream.x, predictions])
    return [random.permutation(rows)[:SAMPLE] for rows in np.array_split(table, WINDOWS)]


def alerts(blocks, shares):
    """The shifts that open an alert: those that begin in a window while no earlier one lasts."""
    opened, since, blocks = [], None, list(map(summarise, blocks))
    for last in range(MIN_REFERENCE, len(blocks)):
        start = last if since is None or last - since > 60 else since
        first = max(start - MAX_REFERENCE, 0)
        found = lasting_shifts(blocks[first : last + 1], shares, start - first)
        if found and start == last:
            opened.append((last, found))
        since = first + min(shift.since for shift in found) if found else None
    return opened


def caught(blocks, shares, random):
    """By fault, in one window and one feature that is not a flag."""
    table, counts, summaries = np.vstack(blocks), Counter(), list(map(summarise, blocks))
    columns = [at for at in range(table.shape[1] - 1) if len(np.unique(table[:, at])) > 2]
    for _ in range(TRIALS):
        last, column = random.integers(MAX_REFERENCE, len(blocks)), random.choice(columns)
        for name, fault in FAULTS.items():
            broken = blocks[last].copy()
            broken[:, column] = fault(broken[:, column], table[:, column].std())
            found = lasting_shifts(
                [*summaries[last - MAX_REFERENCE : last], summarise(broken)], shares, MAX_REFERENCE
            )
            counts[name] += any(shift.column == column for shift in found)
    return counts


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--list", action="store_true", help="show each alert")
    listing, random, table, total = parser.parse_args().list, np.random.default_rng(0), [], Counter()
    for stream in real_streams():
        blocks, shares = windows_of(stream, random), [len(stream.names)] * stream.classes
        opened = alerts(blocks, shares)
        for window, found in opened * listing:
            for shift in found:
                name = [*stream.names, "prediction"][shift.column]
                say(f"{stream.name} {window}: {name} {shift.kind} {shift.before:.4g} to {shift.now:.4g}")
        tested = range(8, len(blocks), 8)
        p_values = [feature_drift(np.vstack(blocks[at - 8 : at]), blocks[at], ["ks"])["ks"] for at in tested]
        counts = caught(blocks, shares, random)
        counts.update(alerts=len(opened), ks=sum(p < 0.001 for p in p_values), tested=len(tested))
        counts.update(windows=len(blocks) - MIN_REFERENCE, trials=TRIALS)
        table.append(row(stream.name, counts))
        total.update(counts)
    print_table(["stream", "alerts", "windows", "KS p < 0.001", *FAULTS], [*table, row("all", total)])


def row(name, counts):
    shares = [counts["ks"] / counts["tested"], *(counts[fault] / counts["trials"] for fault in FAULTS)]
    return [name, str(counts["alerts"]), str(counts["windows"]), *(f"{share:.0%}" for share in shares)]


if __name__ == "__main__":
    main()
