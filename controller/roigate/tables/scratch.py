"""An empty DuckDB database and a temporary folder, for one piece of work.

Starting DuckDB takes longer than most work on a few rows does, so an instance is used again.
"""

import os
import tempfile
import threading
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Any

import duckdb
from duckdb import DuckDBPyConnection

from roigate.tables.cells import quoted

_MB_PER_THREAD = 200
_BRIEF_SECONDS = 1.0
"""After longer work the instance is closed, which alone returns all of its memory."""
_MAX_USES = 200
"""An instance keeps a note of each buffer that it has freed, in its eviction queues, until it is closed."""
_idle: dict[tuple[int, int | None, bool], list[tuple[DuckDBPyConnection, int]]] = defaultdict(list)
"""At most one for each process and set of options, with its uses so far.

A forked child must not use or close its parent's.
"""
_idle_lock = threading.Lock()


@contextmanager
def scratch_database(
    memory_mb: int | None, *, ordered: bool = True
) -> Iterator[tuple[DuckDBPyConnection, Path]]:
    """What does not fit in `memory_mb` goes to the folder. Unless `ordered`, rows may come in any order."""
    idle, start = _idle[os.getpid(), memory_mb, ordered], time.monotonic()
    with _idle_lock:
        instance, uses = idle.pop() if idle else (None, 0)
    with tempfile.TemporaryDirectory(prefix="roigate-") as folder, ExitStack() as unless_kept:
        instance = unless_kept.enter_context(closing(instance or _start(memory_mb, ordered)))
        spill = Path(folder, "spill")
        with closing(instance.cursor()) as database:
            database.execute(
                f"SET temp_directory = {quoted(str(spill))}; "
                "SET enable_progress_bar = false; ATTACH ':memory:' AS scratch; USE scratch"
            )
            yield database, Path(folder)
        # An instance that has spilled cannot be given another folder.
        if uses + 1 < _MAX_USES and time.monotonic() - start < _BRIEF_SECONDS and not spill.exists():
            instance.execute("DETACH scratch")
            with _idle_lock:
                if not idle:
                    idle.append((instance, uses + 1))
                    unless_kept.pop_all()


def second_connection(database: DuckDBPyConnection) -> DuckDBPyConnection:
    """To the same scratch database, for another thread."""
    return database.cursor().execute("SET enable_progress_bar = false; USE scratch")


def _start(memory_mb: int | None, ordered: bool) -> DuckDBPyConnection:
    config: dict[str, Any] = {
        "autoinstall_known_extensions": False,
        "autoload_known_extensions": False,
        "preserve_insertion_order": ordered,
    }
    if memory_mb:
        threads = max(min(memory_mb // _MB_PER_THREAD, os.cpu_count() or 1), 1)
        config |= {"memory_limit": f"{memory_mb}MB", "threads": threads}
    return duckdb.connect(config=config)
