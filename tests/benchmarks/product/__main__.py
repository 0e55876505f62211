"""Times the whole product as its users meet it, and holds its ratios against their targets.

Run as `python -m tests.benchmarks.product`. It exits 1 if a command or route is not timed, or fails.
"""

import argparse
import compileall
import re
import sys
from collections import defaultdict
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory

import tests.state_home  # noqa: F401
from tests.benchmarks.product import commands, ratios, routes
from tests.benchmarks.product.sites import Sites
from tests.benchmarks.product.timing import Timing


def options():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="Keep the built data in this folder between runs.")
    parser.add_argument("--seed", type=int, default=20, help="Another seed gives other data.")
    parser.add_argument("--sizes", nargs="+", choices=routes.BATCHES, default=["small", "large"])
    parser.add_argument(
        "--only",
        default="",
        metavar="PATTERN",
        help="Only the lines that match, such as 'status|GET', 'tick-ratios', 'start-ratios' or 'river'.",
    )
    return parser.parse_args()


def show_times(sites, sizes, wanted):
    """Returns whether any command failed."""
    lines = defaultdict(dict)
    for size in sizes:
        for timer in (commands.time_commands, routes.time_routes):
            for line, timing in timer(sites, size, wanted):
                lines[line][size] = timing
                print(f"{size}: {line}: {_cell(timing).strip()}", file=sys.stderr)
    if lines:
        print(f"\n{'seconds (CPU seconds)':64}" + "".join(f"{size:>20}" for size in sizes))
    for line, timings in lines.items():
        print(f"{line[:63]:64}" + "".join(f"{_cell(timings.get(size, '')):>20}" for size in sizes))
    return any("FAILED" in _cell(timing) for timings in lines.values() for timing in timings.values())


def _cell(timing):
    return f"{timing.seconds:.3f} ({timing.cpu_seconds:.2f})" if isinstance(timing, Timing) else timing


def main():
    chosen = options()
    wanted = re.compile(chosen.only).search
    # As an installation does. Without it, every start may compile the sources again.
    for root in ("controller", "policies", "pricing"):
        compileall.compile_dir(Path(__file__).parents[3] / root, quiet=1)
    with TemporaryDirectory() as scratch:
        sites = Sites((chosen.data or Path(scratch)).resolve(), Path(scratch), chosen.seed)
        if untimed := commands.untimed_commands() + routes.untimed_routes(sites):
            sys.exit(f"Not timed: {', '.join(untimed)}. Add each to commands.py or routes.py.")
        groups = {"start-ratios": ratios.start_ratios, "tick-ratios": ratios.tick_ratios}
        if measures := [measure(sites) for name, measure in groups.items() if wanted(name)]:
            ratios.show(chain(*measures))
        failed = show_times(sites, chosen.sizes, wanted)
    if wanted("river"):
        from tests.benchmarks import simulate_speed

        print("\n`simulate --data` must be at least 10 times as fast as river.", flush=True)
        sys.argv[1:] = []
        simulate_speed.main()
    sys.exit(failed)


if __name__ == "__main__":
    main()
