"""Imported bills: a summary of each billing period, and what it charged for each job."""

from collections.abc import Mapping

import msgspec
from sqlalchemy import Connection, delete, func, insert, select

from roigate.domain.bills import BillingPeriod, JobCharges
from roigate.ledger.schema.gate_and_bills import bill_periods, job_charges
from roigate.ledger.upsert import upsert


class Bills:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def replace(self, period: BillingPeriod, by_job: Mapping[str, JobCharges]) -> None:
        key = {"account": period.account, "start": period.start}
        upsert(self._connection, bill_periods, [{**key, "body": msgspec.json.encode(period).decode()}])
        self._connection.execute(delete(job_charges).filter_by(**key))
        if rows := [{**key, "job_id": job_id, **each._asdict()} for job_id, each in by_job.items()]:
            self._connection.execute(insert(job_charges), rows)

    def periods(self) -> list[BillingPeriod]:
        """Oldest first."""
        query = select(bill_periods.c.body).order_by(bill_periods.c.start, bill_periods.c.account)
        return [msgspec.json.decode(body, type=BillingPeriod) for body in self._connection.scalars(query)]

    def by_job(self) -> dict[str, JobCharges]:
        """Over all periods, since a job can straddle two and a correction can come later."""
        sums = func.sum(job_charges.c.usd), func.sum(job_charges.c.network_usd)
        query = select(job_charges.c.job_id, *sums).group_by(job_charges.c.job_id)
        return {row[0]: JobCharges(row[1], row[2]) for row in self._connection.execute(query)}
