"""Deletes what is past the retention period, in small transactions so that nobody waits long for the database."""

import time
from typing import Any

from sqlalchemy import Column, ColumnElement, Delete, delete, exists, select

from app.store import reports
from app.store.audit import names
from app.store.database import Database
from app.store.tables import alerts, assessments, feedback, outbox, patients

ROWS_AT_ONCE = 200
PATIENTS_AT_ONCE = 10  # each takes their chart along
LONGEST_RUN = 3.0  # seconds


def forget_before(database: Database, cutoff: float) -> bool:
    """Delete what is older than the cutoff. Returns False if there was not time for all of it.

    A patient on the census keeps their active alert, and nothing that awaits delivery is deleted.
    """
    deadline = time.monotonic() + LONGEST_RUN
    for deletion in _deletions(cutoff):
        while True:
            began = time.monotonic()
            with database.transaction() as connection:
                if not connection.execute(deletion).rowcount:
                    break
            if time.monotonic() > deadline:
                return False
            time.sleep(time.monotonic() - began)  # other writers get half of the time
    return True


def _deletions(cutoff: float) -> list[Delete]:
    undelivered = exists().where(outbox.c.alert == alerts.c.id, outbox.c.due_at.is_not(None))
    cited = exists().where(alerts.c.assessment == assessments.c.id)
    awaits_delivery = exists().where(alerts.c.patient == patients.c.key, undelivered)
    long_gone = (patients.c.seen_at < cutoff) & patients.c.entered_at.is_(None) & ~awaits_delivery
    return [
        _delete_batch(alerts.c.id, (alerts.c.closed_at < cutoff) & ~undelivered),
        _delete_batch(assessments.c.id, (assessments.c.time < cutoff) & ~cited),
        _delete_batch(patients.c.key, long_gone, PATIENTS_AT_ONCE),
        _delete_batch(feedback.c.digest, feedback.c.received_at < cutoff),
        _delete_batch(names.c.patient, names.c.seen_at < cutoff),
        _delete_batch(
            reports.files.c.job, reports.files.c.is_patient_data & (reports.files.c.written_at < cutoff), limit=1
        ),
    ]


def _delete_batch(key: Column[Any], expired: ColumnElement[bool], limit: int = ROWS_AT_ONCE) -> Delete:
    """Return a statement that deletes a few of the expired rows of the key's table."""
    return delete(key.table).where(key.in_(select(key).where(expired).limit(limit).correlate(None)), expired)
