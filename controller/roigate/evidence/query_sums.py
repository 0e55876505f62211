"""From the rows that `query.sums_sql` returns to each window's sums."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from math import fsum
from typing import Any

from roigate.evidence.exact import exact_terms
from roigate.evidence.late_labels.matrix import MatrixCell
from roigate.evidence.sums import NO_VERSION, Sums, Tally, WorstRow


def window_sums(rows: Iterable[Sequence[Any]]) -> dict[int, Sums]:
    """The result is the same, to the last bit, for any order of the rows."""
    windows: dict[int, Sums] = defaultdict(Sums)
    cells: dict[tuple[Any, ...], Tally] = defaultdict(Tally)
    worst: dict[int, tuple[float, str]] = {}
    labels: dict[int, float] = defaultdict(float)
    predictions: dict[int, float] = defaultdict(float)
    for row in rows:
        window, compared, served_by, versions, version, served, rate = row[:7]
        predicted, label, lag, measured, weight_scale, loss_scale, count = row[7:14]
        sums, count = windows[window], float(count)
        if (served_by if compared else version) == NO_VERSION:
            sums.unversioned += 0 if compared else count
            continue
        weight, loss = exact_terms(weight_scale, *row[14:16]), exact_terms(loss_scale, *row[16:18])
        if compared:
            group = served_by, tuple(sorted(versions.split(chr(31)))), rate
            tallies = [sums.compared.setdefault(group, Tally())]
        else:
            key = version, bool(served), rate
            tallies = [sums.own.setdefault(key, Tally()), cells[window, key, predicted, label, lag]]
            if served and row[18]:
                worst[window] = max(worst.get(window, (0.0, "")), (row[18], row[19] or ""))
                labels[window] = max(labels[window], row[20] or 0.0)
                predictions[window] = max(predictions[window], row[21] or 0.0)
        for tally in tallies:
            if not compared:
                tally.rows.append(count)
                tally.weight += weight
            if measured and (not compared or version == served_by):
                tally.labelled.append(count)
                tally.labelled_weight += weight
            if version != NO_VERSION:
                tally.losses.setdefault(version, []).extend(loss)
    for (window, key, predicted, label, lag), tally in sorted(cells.items(), key=lambda each: repr(each[0])):
        totals = fsum(tally.rows), fsum(tally.weight), fsum(tally.losses[key[0]])
        windows[window].cells.setdefault(key, []).append(MatrixCell(predicted, label, lag, *totals))
    for window, (size, name) in worst.items():
        windows[window].worst = WorstRow(size, name or None, labels[window], predictions[window])
    for sums in windows.values():
        sums.own = {key: tally.compacted() for key, tally in sorted(sums.own.items())}
        sums.compared = {group: tally.compacted() for group, tally in sorted(sums.compared.items())}
    return dict(windows)
