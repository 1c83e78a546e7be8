"""Assessments over REST."""

import asyncio
from codecs import BOM_UTF8
from collections.abc import Callable
from io import StringIO
from typing import Annotated

from fastapi import APIRouter, HTTPException, Query, Request, Response

from app.access.routes import audit_access, needs
from app.api.ehr_clients import EhrClients
from app.assessment.assess import assess
from app.assessment.assessment import Assessment
from app.assessment.batch import AssessmentConfig
from app.assessment.timeline import write_timeline
from app.cache.provider import ChartProvider
from app.chart.doubts import Reason
from app.chart.time import parse_moment
from app.errors import FhirServerError, InputError, PatientNotFoundError
from app.http_common.parameters import Id
from app.site import Site
from app.sources.fhir.client.requests import FhirClient
from app.sources.fhir.read.decoding import decode
from app.sources.fhir.read.reader import read_chart
from app.sources.fhir.read.record import PatientRecord, Records
from app.sources.fhir.resources import Bundle
from app.store import beds
from cds_hooks import BodyReader, json_body, json_response

At = Annotated[
    str | None,
    Query(
        description="Assess as of this time, such as 2027-01-02T05:00:00Z. Default: now.",
        json_schema_extra={"format": "date-time"},
    ),
]
BundlePatient = Annotated[str | None, Query(description="The patient's id, if the Bundle holds more than one.")]
_BUNDLE = {"required": True, "content": {"application/fhir+json": {"schema": {"type": "object", "title": "Bundle"}}}}
_CSV = {"content": {"text/csv": {"schema": {"type": "string"}}}}


def assessments_router(
    site: Site, ehr_clients: EhrClients, provider: ChartProvider, bodies: BodyReader, clock: Callable[[], float]
) -> APIRouter:
    """Return the routes that assess a patient on request."""
    routes = APIRouter(prefix="/v1", tags=["Assessments"], dependencies=[needs("clinician")])

    def client_for(request: Request, patient_id: str) -> FhirClient:
        client = ehr_clients.client(site.settings.fhir_url)
        if client is None:
            raise HTTPException(503, "No FHIR server is configured. Set fhir_url, or POST a Bundle to /v1/assessments.")
        audit_access(request, site.source, patient_id)
        return client

    def config_for(patient_id: str) -> AssessmentConfig:
        """Return how to assess the patient, by their unit. The store is read only if units' thresholds differ."""
        if not any(unit.thresholds for unit in site.settings.units.values()):
            return site.config
        with site.database.reading() as connection:
            bed = beds.of_patient(connection, site.source, patient_id)
        return site.config_for(bed.unit if bed else None)

    @routes.post("/assessments", openapi_extra={"requestBody": _BUNDLE}, responses={200: json_body(Assessment)})
    async def assess_bundle(request: Request, at: At = None, patient: BundlePatient = None) -> Response:
        """Assess the patient in a FHIR Bundle. Nothing is fetched and nothing is stored."""
        moment = clock() if at is None else parse_moment(at)

        def respond(body: bytes) -> Response:
            chart = read_chart(_record_in(body, patient, site), site.terminology, moment if at is None else None)
            return json_response(assess(chart, moment, site.config))

        async with bodies.read(request) as body:
            return await asyncio.to_thread(respond, body)

    @routes.get("/patients/{patient_id}/assessment", responses={200: json_body(Assessment)})
    async def assess_patient(request: Request, patient_id: Id, at: At = None) -> Response:
        """Assess a patient of the configured FHIR server."""
        moment = clock() if at is None else parse_moment(at)
        client = client_for(request, patient_id)
        provided = await (provider.as_of(patient_id, client, moment) if at else provider.current(patient_id, client))
        return json_response(await asyncio.to_thread(lambda: assess(provided.read(), moment, config_for(patient_id))))

    @routes.get("/patients/{patient_id}/timeline", response_class=Response, responses={200: _CSV})
    async def patient_timeline(request: Request, patient_id: Id) -> Response:
        """Get every stay of a patient of the configured FHIR server, hour by hour, as the `timeline` command's CSV."""
        provided = await provider.as_of(patient_id, client_for(request, patient_id), None)
        chart = await asyncio.to_thread(provided.read)
        if unread := [gap.detail for gap in chart.gaps if gap.reason in (Reason.READ_FAILED, Reason.WITHHELD)]:
            raise FhirServerError(f"The chart is incomplete: {min(unread)}.")  # a table has no place to say so
        out = StringIO()
        await asyncio.to_thread(lambda: write_timeline([chart], config_for(patient_id), out))
        return Response(out.getvalue(), media_type="text/csv")

    return routes


def _record_in(body: bytes, patient_id: str | None, site: Site) -> PatientRecord:
    bundle = decode(body.removeprefix(BOM_UTF8))
    if not isinstance(bundle, Bundle):
        raise InputError("The body must be a FHIR Bundle.")
    records = Records(site.profile.outcomes)
    records.add(bundle)
    ids = records.described_patient_ids() or records.patient_ids()
    if patient_id is None and len(ids) != 1:
        raise InputError(f"The Bundle holds {len(ids)} patients. Send one, or choose with ?patient=ID.")
    if patient_id is not None and patient_id not in ids:
        raise PatientNotFoundError("The Bundle holds no patient with that id.")
    return records.of(patient_id or ids[0])
