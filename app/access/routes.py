"""What a route says about access: whom it is for, and whose record it showed or changed."""

from typing import Any

from fastapi import Depends, HTTPException, Request

from app.access.caller import AnyRole, Caller
from app.store.alerts import AlertRecord
from app.store.audit import Touch


def caller_of(request: Request) -> Caller:
    return request.state.caller


def needs(*any_of: AnyRole) -> Any:
    async def check(request: Request) -> None:
        if not caller_of(request).may(*any_of):
            raise HTTPException(403, f"This needs the role {' or '.join(any_of)}.")

    return Depends(check)


def check(request: Request, source: str, *patient_ids: str) -> None:
    """Refuses a caller who may not see these patients."""
    caller = caller_of(request)
    if hidden := [id for id in patient_ids if not caller.may_see(source, id)]:
        note(request, *(Touch(source, id, named=False) for id in hidden))
        raise HTTPException(403, "You may not see that patient. Open this from their chart, or sign in.")


def saw(request: Request, source: str, *patient_ids: str) -> None:
    """Checks, and has the guard record it before the answer leaves."""
    check(request, source, *patient_ids)
    note(request, *(Touch(source, id) for id in patient_ids))


def saw_alert(request: Request, alert: AlertRecord) -> None:
    """An operational alert is the whole unit's, and so not for someone who came from one chart."""
    if alert.source and alert.patient_id:
        saw(request, alert.source, alert.patient_id)
    elif caller_of(request).patient:
        raise HTTPException(403, "That alert is about the whole unit. Sign in to see it.")


def note(request: Request, *touches: Touch) -> None:
    """For the audit trail, with no check."""
    request.state.touches.extend(touches)
