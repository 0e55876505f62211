"""A version's recipe and what its checks found, the recipe that was asked for, and approvals."""

import sqlalchemy as sa
from alembic import op

revision = "0009"
down_revision = "0008"


def upgrade() -> None:
    op.add_column("versions", sa.Column("recipe", sa.Text))
    op.add_column("versions", sa.Column("rejection", sa.Text))
    op.add_column("versions", sa.Column("tried", sa.Boolean, nullable=False, server_default=sa.false()))
    op.add_column("models", sa.Column("requested_recipe", sa.Text))
    op.create_table(
        "approvals",
        sa.Column("id", sa.BigInteger().with_variant(sa.Integer, "sqlite"), primary_key=True),
        sa.Column("model", sa.Text, nullable=False),
        sa.Column("step", sa.Text, nullable=False),
        sa.Column("body", sa.Text, nullable=False),
    )
    op.create_index("approvals_by_model", "approvals", ["model", "step", "id"])
