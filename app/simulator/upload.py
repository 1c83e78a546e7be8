"""Uploads simulated patients to a FHIR server."""

import asyncio
from collections.abc import Iterable
from datetime import datetime
from itertools import chain
from typing import Any

import httpx

from app.errors import FhirServerError
from app.simulator.fhir.admission import shared_resources
from app.simulator.patient import SimulatedPatient
from app.sources.fhir.client.endpoint import Credentials, Endpoint, base_url
from app.sources.fhir.client.requests import connection_pool

TIMEOUT_SECONDS = 600  # a long stay with minute vitals is one transaction of thousands of resources


def transaction(resources: Iterable[dict[str, Any]]) -> dict[str, Any]:
    """Return a transaction Bundle that PUTs each resource, so that loading it twice changes nothing."""
    entries = [
        {"resource": resource, "request": {"method": "PUT", "url": f"{resource['resourceType']}/{resource['id']}"}}
        for resource in resources
    ]
    return {"resourceType": "Bundle", "type": "transaction", "entry": entries}


def upload(
    patients: Iterable[SimulatedPatient], url: str, credentials: Credentials | None, until: datetime | None
) -> None:
    """Upload the shared Locations, then each patient's chart as it stood at `until`, one transaction a patient."""
    asyncio.run(_upload(patients, Endpoint(base_url(url), credentials or Credentials()), until))


async def _upload(patients: Iterable[SimulatedPatient], endpoint: Endpoint, until: datetime | None) -> None:
    base = str(endpoint.base).rstrip("/")
    async with connection_pool(timeout=TIMEOUT_SECONDS) as http:
        for resources in chain([shared_resources()], (patient.resources(until) for patient in patients)):
            headers = {"Content-Type": "application/fhir+json"} | await endpoint.credentials.headers(http)
            try:
                response = await http.post(base, json=transaction(resources), headers=headers)
            except httpx.HTTPError as error:
                raise FhirServerError(f"{base} could not be reached: {error}") from None
            if not response.is_success:
                raise FhirServerError(f"{base} refused a transaction with status {response.status_code}.")
