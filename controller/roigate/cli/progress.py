"""Waiting for long work: a progress bar, shown only on a terminal, and the pauses between looks at a job."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def stages() -> Iterator[Callable[[str, int], Callable[[], object]]]:
    """Yields a function that starts a stage of so many steps, and returns what to call after each."""
    if not sys.stderr.isatty():
        from roigate.simulation.parallel import no_progress

        yield no_progress
        return
    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True, redirect_stdout=False) as progress:

        def stage(title: str, steps: int) -> Callable[[], object]:
            task = progress.add_task(title, total=steps)
            return lambda: progress.advance(task)

        yield stage


def pauses() -> Iterator[None]:
    """Each step sleeps longer than the last: a short job is seen to end at once, and AWS is seldom asked."""
    seconds = 0.1
    while True:
        time.sleep(seconds := min(seconds * 1.3, 15))
        yield
