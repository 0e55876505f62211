"""Raw rows move from one row for each id into segments, and every day is marked to be summed again."""

import re
from hashlib import md5
from typing import Any
from uuid import uuid4

import msgspec
import numpy as np
import sqlalchemy as sa
from alembic import op

revision = "0010"
down_revision = "0009"

_SERIAL = sa.BigInteger().with_variant(sa.Integer, "sqlite")
_PAGE, _DAY_US, _NO_DAY = 20_000, 86_400_000_000, -(2**15)
_WHOLE_NUMBER = re.compile(r"(0|-?[1-9][0-9]*)\.0+")
_COLUMNS = ("key", "day", "id", "time_us", "value_number", "value_text", "version", "shadow", "weight")
_EXAMPLES = sa.text(
    "SELECT number, stream, id, day, received_day, body FROM examples WHERE number > :after "
    f"ORDER BY number LIMIT {_PAGE}"
)


def upgrade() -> None:
    op.alter_column("streams", "bases", new_column_name="classes")
    op.add_column("streams", sa.Column("classes_counted", sa.Boolean))
    op.add_column("streams", sa.Column("epoch", sa.Text))
    op.add_column("streams", sa.Column("revision", sa.BigInteger, nullable=False, server_default="0"))
    op.add_column("streams", sa.Column("summed_revision", sa.BigInteger, nullable=False, server_default="0"))
    op.add_column("streams", sa.Column("default_window", sa.BigInteger))
    op.add_column("example_days", sa.Column("changed", sa.BigInteger))
    op.add_column("example_days", sa.Column("unversioned", sa.Boolean))
    segments = op.create_table(
        "segments",
        sa.Column("number", _SERIAL, primary_key=True),
        sa.Column("stream", sa.Integer, nullable=False),
        sa.Column("kind", sa.Text, nullable=False),
        sa.Column("revision", sa.BigInteger),
        sa.Column("load", sa.Text),
        sa.Column("rows", sa.Integer, nullable=False),
        sa.Column("days", sa.Text, nullable=False),
        sa.Column("received_day", sa.Integer, nullable=False),
        sa.Column("parquet", sa.Boolean, nullable=False),
    )
    op.create_index("segments_by_revision", "segments", ["stream", "kind", "revision"])
    bodies = op.create_table(
        "segment_bodies",
        sa.Column("segment", _SERIAL, primary_key=True, autoincrement=False),
        sa.Column("entries", sa.LargeBinary, nullable=False),
        sa.Column("body", sa.LargeBinary, nullable=False),
    )
    op.create_table(
        "window_samples",
        sa.Column("stream", sa.Integer, primary_key=True, autoincrement=False),
        sa.Column("number", sa.BigInteger, primary_key=True, autoincrement=False),
        sa.Column("body", sa.LargeBinary, nullable=False),
    )
    connection = op.get_bind()
    _move_examples(connection, segments, bodies)
    _rank_samples(connection)
    op.drop_table("examples")
    for (number,) in connection.execute(sa.text("SELECT number FROM streams")).all():
        connection.execute(
            sa.text("UPDATE streams SET epoch = :epoch WHERE number = :number"),
            {"epoch": uuid4().hex, "number": number},
        )
    with_rows = "number IN (SELECT stream FROM segments)"
    op.execute(f"UPDATE streams SET classes = NULL, classes_counted = NOT ({with_rows})")
    op.execute(f"UPDATE streams SET revision = 1 WHERE {with_rows}")
    op.execute("UPDATE example_days SET changed = 1 WHERE NOT sealed")
    # A change of loss or window that was under way begins again with its `losses` records, from before 1900.
    op.execute(
        f"UPDATE streams SET restated_day = 0, restated_number = {-25_572 * _DAY_US} / window_us - 1 "
        "WHERE restated_number IS NOT NULL"
    )


def _key(text: str) -> int:
    return int.from_bytes(md5(text.encode(), usedforsecurity=False).digest()[8:], "little") >> 18


def _spelling(connection: sa.Connection, stream: int, id: str) -> str:
    """`17.0` is now read as `17`. Where both were stored with a prediction, they stay apart."""
    if not (whole := _WHOLE_NUMBER.fullmatch(id)):
        return id
    both = "SELECT count(day) FROM examples WHERE stream = :stream AND id IN (:id, :bare)"
    return (
        id
        if connection.scalar(sa.text(both), {"stream": stream, "id": id, "bare": whole[1]}) > 1
        else whole[1]
    )


def _move_examples(connection: sa.Connection, segments: sa.Table, bodies: sa.Table) -> None:
    after = -1
    while page := connection.execute(_EXAMPLES, {"after": after}).all():
        after = page[-1].number
        # By stream, kind, and what a line of JSON gives once.
        groups: dict[tuple[int, str, float, int], list[tuple[Any, ...]]] = {}
        for _, stream, stored_id, day, received_day, body in page:
            id = _spelling(connection, stream, stored_id)
            key, (answers, label, label_us, *_) = _key(id), msgspec.msgpack.decode(body)
            for version, time_us, value, shadow, weight, rate, *_ in answers:
                row = (key, time_us // _DAY_US, id, time_us, *_split(value), version, shadow, weight)
                groups.setdefault((stream, "predictions", rate, 0), []).append(row)
            if label is not None:
                filed = (key, _NO_DAY if day is None else day, id, label_us, *_split(label))
                groups.setdefault((stream, "labels", 1.0, received_day if day is None else 0), []).append(
                    filed
                )
        for (stream, kind, rate, received_day), rows in groups.items():
            columns = dict(zip(_COLUMNS, zip(*rows, strict=True), strict=False))
            described = {"stream": stream, "kind": kind, "revision": 1, "rows": len(rows), "parquet": False}
            described |= {"days": str(sorted(set(columns["day"]))), "received_day": received_day}
            inserted: Any = connection.execute(segments.insert(), described).inserted_primary_key
            line = {**columns, "delivery": 0, "received_day": received_day, "sample_rate": rate}
            stored = {"segment": inserted[0], "entries": _entries(rows), "body": msgspec.json.encode(line)}
            connection.execute(bodies.insert(), stored)


def _split(value: float | str) -> tuple[float | None, str | None]:
    return (None, value) if isinstance(value, str) else (value, None)


def _entries(rows: list[tuple[Any, ...]]) -> bytes:
    entries = []
    for key, day, *rest in rows:
        place = (day - _NO_DAY) << 1
        if len(rest) > 4 and rest[5]:
            entries += [(key ^ _key(rest[4])) << 18 | place, key << 18 | place | 1]
        else:
            entries.append(key << 18 | place)
    return np.sort(np.array(entries, "<u8")).tobytes()


def _rank_samples(connection: sa.Connection) -> None:
    """A sampled row's rank becomes the key by which its prediction is found."""
    rank = sa.text(
        "UPDATE feature_samples SET rank = :new WHERE stream = :stream AND number = :number AND rank = :rank"
    )
    rows = connection.execute(sa.text("SELECT stream, number, rank, id FROM feature_samples")).all()
    for start in range(0, len(rows), _PAGE):
        changes = [
            {**row._asdict(), "new": _key(_spelling(connection, row.stream, row.id))}
            for row in rows[start : start + _PAGE]
        ]
        connection.execute(rank, changes)
