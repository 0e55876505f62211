"""Keeping a long-lived process's use of memory and cores flat."""

import ctypes
import os

_M_ARENA_MAX = -8


def share_one_heap() -> None:
    """Call it before any thread starts, since a heap that exists already stays in use.

    glibc gives each thread a heap of its own, and no thread reuses what is free in another's. SQLite drops
    its page cache when a write fails or another process writes. Refilled from a different thread each time,
    the cache would come to be held once in every heap.
    """
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        mallopt(_M_ARENA_MAX, 1)


def load_numpy_on_one_thread() -> None:
    """Its idle threads would spin after every audit and page. Users' jobs must not inherit the setting."""
    if "OPENBLAS_NUM_THREADS" not in os.environ:
        os.environ["OPENBLAS_NUM_THREADS"] = "1"
        import numpy  # noqa: F401

        del os.environ["OPENBLAS_NUM_THREADS"]
