"""Monitoring of the models and their feeds."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"

SERIAL = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def upgrade() -> None:
    op.create_table(
        "watched_stays",
        sa.Column("patient", SERIAL, sa.ForeignKey("patients.key", ondelete="CASCADE"), primary_key=True),
        sa.Column("stay", sa.Text(), primary_key=True),
        sa.Column("last_at", sa.Double(), nullable=False),
        sa.Column("body", sa.Text(), nullable=False),
    )
    op.create_table(
        "watched_hours",
        sa.Column("time", sa.Double(), primary_key=True),
        sa.Column("body", sa.Text(), nullable=False),
    )
    op.create_table(
        "findings",
        sa.Column("name", sa.Text(), primary_key=True),
        sa.Column("body", sa.Text(), nullable=False),
    )
