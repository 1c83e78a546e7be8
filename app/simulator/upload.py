"""Simulated patients into a FHIR server, one transaction each."""

from collections.abc import Iterable
from datetime import datetime
from itertools import chain
from typing import Any

import httpx

from app.errors import FhirServerError
from app.simulator.fhir.admission import shared_resources
from app.simulator.patient import SimulatedPatient
from app.sources.fhir.client import base_url


def transaction(resources: Iterable[dict[str, Any]]) -> dict[str, Any]:
    """PUTs, so that loading twice changes nothing."""
    entries = [
        {"resource": it, "request": {"method": "PUT", "url": f"{it['resourceType']}/{it['id']}"}} for it in resources
    ]
    return {"resourceType": "Bundle", "type": "transaction", "entry": entries}


def upload(patients: Iterable[SimulatedPatient], url: str, token: str | None, until: datetime | None) -> None:
    base = str(base_url(url)).rstrip("/")
    headers = {"Content-Type": "application/fhir+json"} | ({"Authorization": f"Bearer {token}"} if token else {})
    with httpx.Client(headers=headers, timeout=600) as http:
        for resources in chain([shared_resources()], (patient.resources(until) for patient in patients)):
            try:
                response = http.post(base, json=transaction(resources))
            except httpx.HTTPError as error:
                raise FhirServerError(f"{base} could not be reached: {error}") from None
            if not response.is_success:
                raise FhirServerError(f"{base} refused a transaction with status {response.status_code}.")
