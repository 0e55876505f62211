"""A fleet on the real daemon and ledger for a simulated year of troubles. It needs Linux.

Run as `python -m tests.benchmarks.soak`. It exits 1 if a check fails.
"""

import argparse
import sys
from datetime import timedelta
from pathlib import Path
from tempfile import TemporaryDirectory

import tests.state_home  # noqa: F401
from tests.benchmarks.soak.checks import findings
from tests.benchmarks.soak.plan import Plan
from tests.benchmarks.soak.year import Year


def show(sample):
    print(
        f"day {sample.day:3.0f}: {sample.memory_mb:.0f} MB, ledger {sample.ledger_mb:.1f} MB", file=sys.stderr
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", type=int, default=200)
    parser.add_argument("--step-hours", type=float, default=24, help="The simulated time between ticks.")
    parser.add_argument("--folder", type=Path, help="A new folder, to keep the ledger and the log in.")
    chosen = parser.parse_args()
    with TemporaryDirectory() as scratch:
        folder = chosen.folder or Path(scratch) / "site"
        folder.mkdir(parents=True)
        plan = Plan(models=chosen.models, step=timedelta(hours=chosen.step_hours))
        found = findings(Year(plan, folder).live(show))
    for name, finding in found.items():
        print(f"{name:10}{'holds' if finding.holds else 'FAILS'}  {finding.figures}")
    sys.exit(not all(finding.holds for finding in found.values()))


if __name__ == "__main__":
    main()
