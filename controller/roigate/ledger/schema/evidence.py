"""The tables of evidence as they are today. Every change to them needs a migration."""

from sqlalchemy import BigInteger, Boolean, Column, Double, Index, Integer, LargeBinary, Table, Text

from roigate.ledger.schema.control import Serial, Time, metadata

streams = Table(
    "streams",
    metadata,
    # A number stands for the model in the large tables, whose size decides the speed of ingest.
    Column("number", Serial, primary_key=True),
    Column("model", Text, nullable=False),
    Column("basis", Text, nullable=False),
    Column("window_us", BigInteger, nullable=False),
    Column("unmatched_labels", BigInteger, nullable=False, default=0),
    Column("expired_at", Time),
    # Each basis and window that it has had, as JSON. NULL until the first change.
    Column("bases", Text),
    # How far restating has got: the last example's day and number, then no day and the next window of
    # `losses` records, then neither.
    Column("restated_day", Integer),
    Column("restated_number", BigInteger),
    Index("streams_by_model", "model", unique=True),
)

# Rows are appended in order of arrival, so only the narrow index of ids is written at random places.
examples = Table(
    "examples",
    metadata,
    Column("number", Serial, primary_key=True),
    Column("stream", Integer, nullable=False),
    Column("id", Text, nullable=False),
    Column("day", Integer),
    Column("received_day", Integer, nullable=False),
    Column("body", LargeBinary, nullable=False),
    Index("examples_by_id", "stream", "id", unique=True),
    Index("examples_by_day", "stream", "day"),
)

example_days = Table(
    "example_days",
    metadata,
    Column("stream", Integer, primary_key=True, autoincrement=False),
    Column("day", Integer, primary_key=True, autoincrement=False),
    Column("received_day", Integer, nullable=False),
    Column("sealed", Boolean, nullable=False),
    Column("emptied", Boolean, nullable=False),
)

loss_records = Table(
    "loss_records",
    metadata,
    Column("stream", Integer, primary_key=True, autoincrement=False),
    Column("time", Time, primary_key=True),
    Column("version", Text, primary_key=True),
    Column("rows", Double, nullable=False),
    Column("loss", Double, nullable=False),
    Column("shadow", Boolean, nullable=False),
)

window_sums = Table(
    "window_sums",
    metadata,
    Column("stream", Integer, primary_key=True, autoincrement=False),
    Column("basis", Text, primary_key=True),
    Column("number", BigInteger, primary_key=True, autoincrement=False),
    # The Window as JSON, ready for ticks to read. NULL while no served row has a label.
    Column("evidence", Text),
    Column("sums", LargeBinary, nullable=False),
    # True where the sums tell reports nothing that the evidence does not, so that they need not be read.
    Column("plain", Boolean),
)

version_totals = Table(
    "version_totals",
    metadata,
    Column("stream", Integer, primary_key=True, autoincrement=False),
    Column("basis", Text, primary_key=True),
    Column("version", Text, primary_key=True),
    Column("tally", LargeBinary, nullable=False),
)

feature_samples = Table(
    "feature_samples",
    metadata,
    Column("stream", Integer, primary_key=True, autoincrement=False),
    Column("number", BigInteger, primary_key=True, autoincrement=False),
    Column("rank", BigInteger, primary_key=True, autoincrement=False),
    Column("id", Text, nullable=False),
    Column("time", Time, nullable=False),
    Column("features", LargeBinary, nullable=False),
)

loads = Table(
    "loads",
    metadata,
    Column("id", Text, primary_key=True),
    Column("model", Text, nullable=False),
    Column("ready", Boolean, nullable=False),
    Column("touched_at", Time, nullable=False),
)

staged_batches = Table(
    "staged_batches",
    metadata,
    Column("number", Serial, primary_key=True),
    Column("load", Text, nullable=False),
    Column("kind", Text, nullable=False),
    Column("body", LargeBinary, nullable=False),
    Index("staged_by_load", "load", "number"),
)
