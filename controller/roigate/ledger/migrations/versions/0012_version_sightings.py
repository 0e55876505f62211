"""When the evidence first named a version, kept apart from the dates that are derived from it."""

import sqlalchemy as sa
from alembic import op

revision = "0012"
down_revision = "0011"


def upgrade() -> None:
    for name in ("seen_at", "seen_serving_at", "trained_by"):
        op.add_column("versions", sa.Column(name, sa.BigInteger))
    op.execute(
        "UPDATE versions SET seen_at = trained_at, seen_serving_at = first_served_at WHERE NOT declared"
    )
    op.execute("UPDATE versions SET trained_by = trained_at WHERE declared AND trained_at < first_served_at")
    # So that the next tick goes over each stream's sums, and finds any stray dates.
    op.execute("UPDATE streams SET revision = revision + 1")
