"""Work spread over all cores, when there is enough of it to repay starting them."""

import os
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from multiprocessing import get_context
from typing import Any, TypeVar

from roigate.domain.errors import RoigateError

Task = TypeVar("Task")
Result = TypeVar("Result")

Stage = Callable[[str, int], Callable[[], object]]
"""Announces a stage of so many steps, and returns what to call after each."""

# A worker takes about a second to import its learner.
WORTH_SECONDS = 4.0
_work: list[Callable[[Any], Any]] = []


def no_progress(title: str, steps: int) -> Callable[[], object]:
    return lambda: None


def parallel_map(work: Callable[[Task], Result], tasks: Sequence[Task], jobs: int | None) -> Iterator[Result]:
    """`work` on each task, in order. It is pickled once for each worker, with whatever it holds."""
    jobs, started = jobs or os.cpu_count() or 1, time.perf_counter()
    for done, task in enumerate(tasks, 1):
        yield work(task)
        left = tasks[done:]
        if min(jobs, len(left)) > 1 and (time.perf_counter() - started) / done * len(left) > WORTH_SECONDS:
            yield from _in_workers(work, left, min(jobs, len(left)))
            return


def _in_workers(work: Callable[[Task], Result], tasks: Sequence[Task], jobs: int) -> Iterator[Result]:
    # Not forked: a fork can deadlock once OpenMP or the file reader has started threads.
    pool = ProcessPoolExecutor(jobs, get_context("spawn"), _receive, (work,))
    try:
        yield from pool.map(_perform, tasks)
    except BrokenProcessPool as error:
        raise RoigateError("a training process died, perhaps for lack of memory; try --jobs 1") from error
    finally:
        pool.shutdown(cancel_futures=True)


def _receive(work: Callable[[Any], Any]) -> None:
    _work.append(work)


def _perform(task: Any) -> Any:
    return _work[0](task)
