"""The losses of many linear versions, in one pass over the rows.

One version at a time would fetch every row from memory again, which takes longer than the arithmetic.
"""

from collections.abc import Mapping, Sequence

import numpy as np

from roigate.simulation.data.stream import Stream
from roigate.simulation.learners.base import Floats

ROWS_AT_ONCE = 2_048
OUTPUTS_AT_ONCE = 40_000
"""Few enough to stay in the processor's cache."""


def linear_losses(
    stream: Stream, weights: Floats, edges: Sequence[int], spans: Mapping[int, int]
) -> dict[int, Floats]:
    """Each version's summed loss on its span of windows, from its own. `weights` has every version's."""
    versions, counts = np.array(list(spans.items())).T
    ends, places = versions + counts, np.cumsum(counts) - counts
    cells, outputs = np.empty(counts.sum()), weights.shape[2]
    step = max(ROWS_AT_ONCE // (edges[1] - edges[0]), 1)
    for first in range(0, ends.max(), step):
        windows = np.arange(first, min(first + step, len(edges) - 1))
        start, stop = edges[first], edges[windows[-1] + 1]
        cuts = np.array(edges[first : first + len(windows)]) - start
        rows = np.ones((weights.shape[1], stop - start))
        rows[:-1] = stream.x[start:stop].T
        due = np.flatnonzero((versions <= windows[-1]) & (ends > first))
        models = weights[versions[due]].transpose(0, 2, 1)
        sums = np.empty((len(due), len(windows)))
        size = max(OUTPUTS_AT_ONCE // (outputs * (stop - start)), 1)
        for at in range(0, len(due), size):
            said = (models[at : at + size].reshape(-1, len(rows)) @ rows).reshape(-1, outputs, stop - start)
            losses = stream.target.losses(said.transpose(0, 2, 1), start)
            sums[at : at + size] = np.add.reduceat(losses, cuts, axis=1)
        ages = windows - versions[due, None]
        wanted = (ages >= 0) & (ages < counts[due, None])
        cells[(places[due, None] + ages)[wanted]] = sums[wanted]
    return dict(zip(spans, np.split(cells, places[1:]), strict=True))
