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
    # The classes of its predictions and labels, as JSON. Unless counted, only those of recent deliveries.
    Column("classes", Text),
    Column("classes_counted", Boolean, default=True),
    # The sums are hidden unless both are NULL. The day is 0 while raw rows wait to be summed under a new
    # loss or window, or cannot be summed. The number is the next window of `losses` records to be summed.
    Column("restated_day", Integer),
    Column("restated_number", BigInteger),
    # It changes whenever raw rows are dropped.
    Column("epoch", Text),
    Column("revision", BigInteger, nullable=False, server_default="0"),
    Column("summed_revision", BigInteger, nullable=False, server_default="0"),
    # The last window whose rows have been given the default label.
    Column("default_window", BigInteger),
    Index("streams_by_model", "model", unique=True),
)

segments = Table(
    "segments",
    metadata,
    Column("number", Serial, primary_key=True),
    Column("stream", Integer, nullable=False),
    Column("kind", Text, nullable=False),
    # The stream's revision that added it. NULL while a load has it staged.
    Column("revision", BigInteger),
    Column("load", Text),
    Column("rows", Integer, nullable=False),
    Column("days", Text, nullable=False),
    Column("received_day", Integer, nullable=False),
    Column("parquet", Boolean, nullable=False),
    Index("segments_by_revision", "stream", "kind", "revision"),
)

segment_bodies = Table(
    "segment_bodies",
    metadata,
    Column("segment", Serial, primary_key=True, autoincrement=False),
    Column("entries", LargeBinary, nullable=False),
    Column("body", LargeBinary, nullable=False),
)

example_days = Table(
    "example_days",
    metadata,
    Column("stream", Integer, primary_key=True, autoincrement=False),
    Column("day", Integer, primary_key=True, autoincrement=False),
    Column("received_day", Integer, nullable=False),
    Column("sealed", Boolean, nullable=False),
    Column("emptied", Boolean, nullable=False),
    # The revision that last changed it. NULL once that has been summed.
    Column("changed", BigInteger),
    # Whether some of its predictions name no version.
    Column("unversioned", Boolean),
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

window_samples = Table(
    "window_samples",
    metadata,
    Column("stream", Integer, primary_key=True, autoincrement=False),
    Column("number", BigInteger, primary_key=True, autoincrement=False),
    Column("body", LargeBinary, nullable=False),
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
