"""Deletes everything about one patient."""

from sqlalchemy import delete

from app.errors import PatientNotFoundError
from app.store import audit, patients, reports, sessions, tables
from app.store.database import Database


def purge(database: Database, id: str, source: str | None, actor: str, now: float) -> None:
    """Delete all that is stored about a patient. Where two EHRs use the id, the source must say whose."""
    with database.transaction() as connection:
        holding = {*patients.sources_of(connection, id), *audit.sources_naming(connection, id)}
        source = patients.choose_source(holding | set(reports.sources_naming(connection, id)), source)
        if source is None:
            raise PatientNotFoundError("Nothing is stored about that patient.")
        table = tables.patients
        connection.execute(delete(table).where(table.c.source == source, table.c.id == id))
        sessions.end_those_about(connection, source, id)
        reports.delete_those_naming(connection, source, id)
        audit.forget_name(connection, source, id)
        audit.record(connection, now, actor, "purge", [audit.AuditEvent(source, id, named=False)])
    database.truncate_log()
