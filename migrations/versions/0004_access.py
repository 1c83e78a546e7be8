"""The audit trail, sessions, spent tokens, and the names that the pages show."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"

SERIAL = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
REFUSAL = "the audit trail is append-only"


def upgrade() -> None:
    op.add_column("patients", sa.Column("name", sa.Text()))
    op.add_column("patients", sa.Column("record_number", sa.Text()))
    op.create_table(
        "audit",
        sa.Column("number", SERIAL, primary_key=True),
        sa.Column("time", sa.Double(), nullable=False),
        sa.Column("actor", sa.Text(), nullable=False),
        sa.Column("action", sa.Text(), nullable=False),
        sa.Column("status", sa.Integer()),
        sa.Column("source", sa.Text()),
        sa.Column("patient", sa.Text(), index=True),
        sa.Column("model", sa.Text()),
    )
    op.create_table(
        "audit_names",
        sa.Column("patient", sa.Text(), primary_key=True),
        sa.Column("source", sa.Text(), primary_key=True),
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("seen_at", sa.Double(), nullable=False),
    )
    op.create_table(
        "sessions",
        sa.Column("digest", sa.Text(), primary_key=True),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("roles", sa.JSON(), nullable=False),
        sa.Column("source", sa.Text()),
        sa.Column("patient_id", sa.Text()),
        sa.Column("expires_at", sa.Double(), nullable=False),
    )
    op.create_table(
        "spent_tokens",
        sa.Column("digest", sa.Text(), primary_key=True),
        sa.Column("expires_at", sa.Double(), nullable=False),
    )
    op.execute(
        "INSERT INTO audit (time, actor, action, model) "
        "SELECT time, actor, action, name || '/' || version FROM model_events ORDER BY number"
    )

    action = f"BEGIN SELECT RAISE(ABORT, '{REFUSAL}'); END"
    if op.get_bind().dialect.name == "postgresql":
        body = f"BEGIN RAISE EXCEPTION '{REFUSAL}'; END"
        op.execute(f"CREATE FUNCTION refuse_audit_change() RETURNS trigger LANGUAGE plpgsql AS $$ {body} $$")
        action = "EXECUTE FUNCTION refuse_audit_change()"
        op.execute(f"CREATE TRIGGER audit_no_truncate BEFORE TRUNCATE ON audit {action}")
    for change in ("update", "delete"):
        op.execute(f"CREATE TRIGGER audit_no_{change} BEFORE {change} ON audit FOR EACH ROW {action}")
