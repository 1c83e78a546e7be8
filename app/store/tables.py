"""The schema. Times are seconds since 1970 UTC. Every change here needs a migration in migrations/versions."""

from typing import Any

from sqlalchemy import (
    JSON,
    BigInteger,
    Boolean,
    Column,
    Double,
    ForeignKey,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    TypeDecorator,
    UniqueConstraint,
    false,
    types,
)

from app.store.compression import CompressedText

metadata = MetaData()
Serial = BigInteger().with_variant(Integer, "sqlite")


class Text(TypeDecorator[str]):
    """A text column that replaces NUL, which outside text may have and PostgreSQL cannot hold."""

    impl, cache_ok = types.Text, True

    def process_bind_param(self, value: str | None, dialect: object) -> str | None:
        """Return the text with each NUL replaced."""
        return value and value.replace("\0", "\N{REPLACEMENT CHARACTER}")


def _belongs_to(name: str, target: str, **more: Any) -> Column[Any]:
    """Return a foreign key that cascades, so that purging a patient takes everything about them along."""
    return Column(name, ForeignKey(target, ondelete="CASCADE"), index=not more.get("primary_key"), **more)


patients = Table(
    "patients",
    metadata,
    Column("key", Serial, primary_key=True),
    Column("source", Text, nullable=False),  # the FHIR base URL: two EHRs may use one id
    Column("id", Text, nullable=False),
    Column("seen_at", Double, nullable=False),
    # The census
    Column("entered_at", Double, index=True),  # null unless on it
    Column("missing_since", Double),  # while the bed is held for a patient whom the EHR's census lacks
    Column("unit", Text),
    Column("last_unit", Text),  # of a patient who has left
    Column("place", Text),
    Column("name", Text),
    Column("record_number", Text),
    # Polling
    Column("cycle", Double, nullable=False, server_default="0"),  # the start of the last that claimed this patient
    Column("poll_lag", Double),  # from that cycle's start to the poll's end
    Column("read_at", Double),  # of the last poll that read everything it asked for
    Column("whole_read_at", Double),  # of the last full read of the admission
    Column("digest", Text),  # of the last poll's data, to skip assessing a chart that has not changed
    Column("error", Text),  # why the last poll failed
    # The latest assessment, in brief
    Column("assessed_at", Double),
    Column("stored_at", Double),  # when an assessment was last stored in full
    Column("brief", JSON(none_as_null=True)),
    Column("alert_state", Text),  # JSON: what was alerted and answered in this admission
    UniqueConstraint("source", "id", name="one_row_a_patient"),
    sqlite_autoincrement=True,  # a purged patient's key must never be another's
)

# A polled patient's chart, as compressed FHIR. app/cache/chart_copy.py explains its pieces.
charts = Table(
    "charts",
    metadata,
    _belongs_to("patient", "patients.key", primary_key=True),
    Column("recent", LargeBinary, nullable=False),  # what each poll reads again
    Column("settled", LargeBinary, nullable=False),  # the rest, but for what is in chart_parts
    Column("revision", Text),  # new whenever `settled` or a part changes
    Column("vanished", LargeBinary),
    Column("days_before", Double),  # bedside charting before this is read a day at a time
    Column("days_unread", Integer, nullable=False, server_default="0"),
)

chart_parts = Table(
    "chart_parts",
    metadata,
    _belongs_to("patient", "patients.key", primary_key=True),
    Column("start", Double, primary_key=True),  # of its day; 0 for the part from the last full read
    Column("read_at", Double, nullable=False),
    Column("reader", Text, nullable=False),  # the fingerprint of the code and dictionary that made the arrays
    Column("arrays", LargeBinary, nullable=False),
    Column("others", LargeBinary, nullable=False),  # FHIR that is not in the arrays
    Column("vitals", LargeBinary, nullable=False),  # the FHIR that the arrays were made from
)

assessments = Table(
    "assessments",
    metadata,
    Column("id", Serial, primary_key=True),
    _belongs_to("patient", "patients.key", nullable=False),
    Column("time", Double, nullable=False, index=True),
    Column("body", CompressedText, nullable=False),  # JSON, with its values and model versions
)

alerts = Table(
    "alerts",
    metadata,
    Column("id", Text, primary_key=True),
    _belongs_to("patient", "patients.key"),  # null for an operational alert
    Column("assessment", ForeignKey("assessments.id"), index=True),
    Column("slot", Text, unique=True),  # held while active: the database itself refuses a second active alert
    Column("topic", Text, nullable=False),
    Column("need", Text),  # why it was raised
    Column("unit", Text),  # where the patient was then
    Column("indicator", Text, nullable=False),
    Column("summary", Text, nullable=False),
    Column("raised_at", Double, nullable=False, index=True),
    Column("level", Integer, nullable=False),
    Column("last_met", Double, nullable=False),  # when its criteria last held
    Column("score", Integer, nullable=False),
    Column("hypoperfusion", Boolean, nullable=False),
    Column("status", Text, nullable=False),  # open, acknowledged, overridden or snoozed
    Column("status_at", Double),
    Column("reason", Text),
    Column("snoozed_until", Double),
    Column("replaces", Text),
    Column("closed_at", Double),
    Column("closed_as", Text),  # superseded, resolved, withdrawn or left
    Column("withheld", Boolean, nullable=False, server_default=false()),  # by silent mode: nobody has been told
)

# What people did about alerts. The database refuses to change a row.
answers = Table(
    "answers",
    metadata,
    Column("number", Serial, primary_key=True),
    _belongs_to("alert", "alerts.id", nullable=False),
    Column("action", Text, nullable=False),  # acknowledge, snooze, override or reopen
    Column("by", Text),  # their name
    Column("actor", Text),  # as the audit trail knows them
    Column("at", Double, nullable=False),
    Column("reason", Text),
    Column("comment", Text),
    Column("until", Double),  # of a snooze
)

# Who was paged about an alert. The id is made from the alert and the recipient, so nobody is paged twice.
pages = Table(
    "pages",
    metadata,
    Column("id", Text, primary_key=True),
    _belongs_to("alert", "alerts.id", nullable=False),
    Column("recipient", Text, nullable=False),
    Column("kind", Text, nullable=False),  # alert, reminder or escalation
    Column("queued_at", Double, nullable=False),
    Column("sent_at", Double),
    Column("dropped_at", Double),  # it was no longer needed by the time that it could be sent
)

cards = Table(
    "cards",
    metadata,
    Column("uuid", Text, primary_key=True),
    _belongs_to("assessment", "assessments.id", nullable=False),
    Column("alert", ForeignKey("alerts.id", ondelete="SET NULL"), index=True),
    Column("shown_to", Text),
    Column("withheld", Boolean, nullable=False, server_default=false()),  # by silent mode: it was not shown after all
    Column("score", Integer, nullable=False),
    Column("hypoperfusion", Boolean, nullable=False),
    Column("body", Text, nullable=False),
)

feedback = Table(
    "feedback",
    metadata,
    Column("digest", Text, primary_key=True),  # of the whole message, since clients repeat themselves
    _belongs_to("patient", "patients.key"),  # null if we do not know the card
    Column("card", Text, nullable=False, index=True),
    Column("outcome", Text, nullable=False),
    Column("time", Double, nullable=False),
    Column("received_at", Double, nullable=False),
    Column("reason", Text),
    Column("comment", Text),
    Column("suggestions", JSON, nullable=False),
)

outbox = Table(
    "outbox",
    metadata,
    Column("number", Serial, primary_key=True),
    Column("id", Text, nullable=False),  # the receiver's key for recognising a repeat
    _belongs_to("alert", "alerts.id", nullable=False),
    Column("channel", Text, nullable=False),
    Column("body", Text, nullable=False),
    Column("queued_at", Double, nullable=False),
    Column("attempts", Integer, nullable=False, server_default="0"),
    Column("due_at", Double, index=True),  # null once delivered
)

# Watermarks and counters that every process must agree on. The table keeps the name that release 0.1.0 gave it.
watermarks = Table(
    "marks",
    metadata,
    Column("name", Text, primary_key=True),
    Column("value", Double, nullable=False),
)
