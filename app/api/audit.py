"""The audit trail over REST."""

from fastapi import APIRouter, Response
from msgspec import Struct

from app.access.routes import needs
from app.http_common.parameters import Before, Filter, Limit
from app.store import audit
from app.store.database import Database
from cds_hooks import json_body, json_response


class AuditTrail(Struct):
    """Entries of the audit trail, the newest first."""

    entries: list[audit.AuditEntry]


def audit_router(database: Database) -> APIRouter:
    """Return the route that lists the audit trail."""
    routes = APIRouter(prefix="/v1", tags=["Audit"], dependencies=[needs("admin")])

    @routes.get("/audit", responses={200: json_body(AuditTrail)})
    def read_audit(patient: Filter = None, actor: Filter = None, before: Before = None, limit: Limit = 100) -> Response:
        """List who saw which patient and who changed which model. To page on, pass the last number as `before`."""
        with database.reading() as connection:
            entries = audit.listed(connection, patient_id=patient, actor=actor, before=before, limit=limit)
        return json_response(AuditTrail(entries))

    return routes
