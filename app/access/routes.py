"""What routes call to require a role, and to audit whose record they showed or changed."""

from typing import Any

from fastapi import Depends, HTTPException, Request

from app.access.caller import AnyRole, Caller
from app.store.alerts import AlertRecord
from app.store.audit import AuditEvent


def caller_of(request: Request) -> Caller:
    """Return the request's authenticated caller."""
    return request.state.caller


def needs(*any_of: AnyRole) -> Any:
    """Return a dependency that refuses a caller who has none of these roles."""

    async def check_role(request: Request) -> None:
        if not caller_of(request).has_role(*any_of):
            raise HTTPException(403, f"This needs the role {' or '.join(any_of)}.")

    return Depends(check_role)


def check_access(request: Request, source: str, *patient_ids: str) -> None:
    """Refuse a caller who may not see these patients."""
    caller = caller_of(request)
    if hidden := [patient_id for patient_id in patient_ids if not caller.may_see(source, patient_id)]:
        audit_only(request, *(AuditEvent(source, patient_id, named=False) for patient_id in hidden))
        raise HTTPException(403, "You may not see that patient. Open this from their chart, or sign in.")


def audit_access(request: Request, source: str, *patient_ids: str) -> None:
    """Check access to these patients, and have the guard record it before the answer leaves."""
    check_access(request, source, *patient_ids)
    audit_only(request, *(AuditEvent(source, patient_id) for patient_id in patient_ids))


def audit_alert_access(request: Request, alert: AlertRecord) -> None:
    """Check and record access to an alert. A session launched from one chart may not see an operational one."""
    if alert.source and alert.patient_id:
        audit_access(request, alert.source, alert.patient_id)
    elif caller_of(request).patient:
        raise HTTPException(403, "That alert is about the whole unit. Sign in to see it.")


def audit_only(request: Request, *events: AuditEvent) -> None:
    """Add to the request's entries in the audit trail, with no check."""
    request.state.audit_events.extend(events)
