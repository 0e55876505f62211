"""The tables of the gate and of imported bills as they are today. Every change to them needs a migration."""

from sqlalchemy import Column, Double, Index, Table, Text

from roigate.ledger.schema.control import Time, metadata

gate_answers = Table(
    "gate_answers",
    metadata,
    Column("model", Text, primary_key=True),
    Column("slot", Time, primary_key=True),
    Column("time", Time, primary_key=True),
    Column("body", Text, nullable=False),
)

bill_periods = Table(
    "bill_periods",
    metadata,
    Column("account", Text, primary_key=True),
    Column("start", Time, primary_key=True),
    Column("body", Text, nullable=False),
)

job_charges = Table(
    "job_charges",
    metadata,
    Column("account", Text, primary_key=True),
    Column("start", Time, primary_key=True),
    Column("job_id", Text, primary_key=True),
    Column("usd", Double, nullable=False),
    Column("network_usd", Double, nullable=False, server_default="0"),
    Index("charges_by_job", "job_id"),
)
