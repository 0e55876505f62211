"""The part of a job's bill that is network, and the traffic that a bill used to take off a job's cost."""

import json

import sqlalchemy as sa
from alembic import op

revision = "0008"
down_revision = "0007"

_BILLED = (
    "SELECT id, model, kind, number, cost_usd, body FROM jobs WHERE id IN (SELECT job_id FROM job_charges)"
)
# A failed job is part of the cost of the next version that was made.
_PAID_FOR = (
    "SELECT jobs.id FROM jobs JOIN versions ON versions.job_id = jobs.id "
    "WHERE jobs.model = :model AND jobs.number >= :number ORDER BY jobs.number LIMIT 1"
)


def upgrade() -> None:
    op.add_column("job_charges", sa.Column("network_usd", sa.Double, nullable=False, server_default="0"))
    run = op.get_bind().execute
    for row in run(sa.text(_BILLED)).all():
        job = json.loads(row.body)
        if (billed_usd := job.get("billed_usd")) is None:
            continue
        cost = job["outcome"]["cost"]
        counted_twice_usd = 0.0 if cost["compute_usd"] else min(cost["extra_usd"], billed_usd)
        change = {"id": row.id, "usd": cost["network_usd"] - counted_twice_usd}
        run(sa.text("UPDATE jobs SET cost_usd = cost_usd + :usd WHERE id = :id"), change)
        if row.kind == "train":
            change["id"] = run(sa.text(_PAID_FOR), {"model": row.model, "number": row.number}).scalar() or ""
            run(sa.text("UPDATE versions SET cost_usd = cost_usd + :usd WHERE job_id = :id"), change)
