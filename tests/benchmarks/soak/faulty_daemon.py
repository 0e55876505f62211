"""The soak's daemon with a fault put in for each check, to show that the checks can fail."""

import sqlite3
from contextlib import closing

from roigate.control import guards
from roigate.control.jobs import reconcile
from roigate.daemon.tasks import runner
from roigate.domain.decisions import DecisionContext
from roigate.ledger.database import SqlLedger
from roigate.ledger.evidence.rows.delivery import RowDelivery
from roigate.ledger.repositories.jobs import Jobs
from tests.benchmarks.soak import daemon

leaked = []
latest, apply = Jobs.latest, RowDelivery.add_records


def forget_running(*arguments):
    return [job for job in latest(*arguments) if job.outcome]


def lose_a_label(delivery, kind, records):
    return apply(delivery, kind, records[kind == "labels" :])


if __name__ == "__main__":
    # A smaller leak can hide in memory that the allocator gives back meanwhile.
    runner.AFTER["retention"] = lambda app, now: leaked.append(b"x" * 3 * 2**20)
    guards.funds_block = guards.pace_block = lambda *arguments: None
    reconcile.with_fixed = lambda cost, settings: cost
    DecisionContext.overdue = False
    Jobs.latest, RowDelivery.add_records = forget_running, lose_a_label
    SqlLedger("sqlite:///roigate.db").close()
    with closing(sqlite3.connect("roigate.db")) as database:
        database.execute("DROP INDEX IF EXISTS one_running_job")
    daemon.main()
