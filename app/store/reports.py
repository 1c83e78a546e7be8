"""The files of the reports that jobs have written. They are in the database so that every replica can serve them."""

import zlib
from collections import defaultdict
from collections.abc import Collection
from typing import NamedTuple

from sqlalchemy import (
    Boolean,
    Column,
    Connection,
    Double,
    ForeignKey,
    ForeignKeyConstraint,
    LargeBinary,
    Table,
    delete,
    exists,
    func,
    insert,
    select,
)

from app.store.audit import AuditEvent
from app.store.jobs import jobs
from app.store.tables import Text, metadata

files = Table(
    "report_files",
    metadata,
    Column("job", ForeignKey(jobs.c.id), primary_key=True),
    Column("name", Text, primary_key=True),
    Column("written_at", Double, nullable=False),
    Column("is_patient_data", Boolean, nullable=False),
    Column("body", LargeBinary, nullable=False),  # compressed
)

# Whom each file names: for the audit trail, and so that purging a patient takes the file along.
named = Table(
    "report_patients",
    metadata,
    Column("job", Text, primary_key=True),
    Column("name", Text, primary_key=True),
    Column("source", Text, primary_key=True),
    Column("patient_id", Text, primary_key=True),
    ForeignKeyConstraint(["job", "name"], ["report_files.job", "report_files.name"], ondelete="CASCADE"),
)


class ReportFile(NamedTuple):
    """One file of a report."""

    name: str
    body: bytes
    patients: Collection[AuditEvent] | None = None  # None unless it is patient data


class ListedFile(NamedTuple):
    """A file as a list shows it."""

    name: str
    is_patient_data: bool


def save(connection: Connection, job_id: str, file: ReportFile, now: float) -> None:
    """Keep one file of a job's report."""
    key = {"job": job_id, "name": file.name}
    row = {"written_at": now, "is_patient_data": file.patients is not None, "body": zlib.compress(file.body)}
    connection.execute(insert(files), key | row)
    if file.patients:
        rows = [key | {"source": patient.source, "patient_id": patient.patient_id} for patient in set(file.patients)]
        connection.execute(insert(named), rows)


def read(connection: Connection, job_id: str, name: str) -> ReportFile | None:
    """Return a file, with the patients that it names."""
    row = connection.execute(select(files).where(files.c.job == job_id, files.c.name == name)).first()
    if row is None:
        return None
    whom = select(named.c.source, named.c.patient_id).where(named.c.job == job_id, named.c.name == name)
    patients = [AuditEvent(*patient) for patient in connection.execute(whom)] if row.is_patient_data else None
    return ReportFile(name, zlib.decompress(row.body), patients)


def by_job(connection: Connection) -> dict[str, list[ListedFile]]:
    """Return the files that each job has left."""
    listed = defaultdict(list)
    for row in connection.execute(select(*files.c["job", "name", "is_patient_data"]).order_by(files.c.name)):
        listed[row.job].append(ListedFile(row.name, row.is_patient_data))
    return dict(listed)


def keep_latest(connection: Connection, reports: int) -> None:
    """Delete all reports but the latest, of which `reports` are kept."""
    latest = select(files.c.job).group_by(files.c.job).order_by(func.max(files.c.written_at).desc()).limit(reports)
    connection.execute(delete(files).where(files.c.job.not_in(latest.correlate(None))))


def sources_naming(connection: Connection, patient_id: str) -> list[str]:
    """Return the sources that have a patient of this id in some file."""
    return list(connection.scalars(select(named.c.source).where(named.c.patient_id == patient_id).distinct()))


def delete_those_naming(connection: Connection, source: str, patient_id: str) -> None:
    """Delete every file that names this patient."""
    of_this_file = (named.c.job == files.c.job) & (named.c.name == files.c.name)
    names_them = exists().where(of_this_file, named.c.source == source, named.c.patient_id == patient_id)
    connection.execute(delete(files).where(names_them))
