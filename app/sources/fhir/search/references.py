"""Reads, one by one, what a chart refers to and no search brought. A drug that stays unread is a gap in the chart."""

import asyncio
from collections.abc import Iterator
from typing import NamedTuple

from app.errors import FhirServerError
from app.sources.fhir import resources as fhir
from app.sources.fhir.client.requests import FhirClient
from app.sources.fhir.read.elements import codes_in, ends_of, meanings, target
from app.sources.fhir.read.products import Products
from app.sources.fhir.read.record import PatientRecord, Records
from app.terminology.lookup import Terminology

MAX_FOLLOWED = 300  # for one chart
MAX_CACHED_MEDICATIONS = 20_000


class _Unresolved(NamedTuple):
    """A reference to a resource that we do not hold."""

    time: str  # of the resource that refers to it, as written
    reference: str


async def follow_references(client: FhirClient, terminology: Terminology, patient_id: str, records: Records) -> None:
    """Read the referenced Medications, orders and Specimens that `records` lacks, up to MAX_FOLLOWED."""
    # A vendor that `lacks` Specimen has no search for it, but can still read one.
    readable = {"MedicationRequest", "Specimen"} | ({"Medication"} - client.profile.lacks)
    followed: set[str] = set()
    while True:  # an order that has just been read may refer to a Medication in turn
        record = records.of(patient_id)
        unresolved = list(_unresolved_drugs(record, terminology))
        if "Specimen" in (record.vendor() or client.profile).lacks | client.profile.lacks:
            unresolved += _unresolved_specimens(record, terminology)
        # The latest first, since a long history may use up the allowance.
        references = dict.fromkeys(reference for _, reference in sorted(unresolved, reverse=True))
        new = [name for name in references if name not in followed and name.partition("/")[0] in readable]
        new = new[: MAX_FOLLOWED - len(followed)]
        if not new:
            return
        followed.update(new)
        for resource in await asyncio.gather(*(_read(client, reference) for reference in new)):
            records.add(resource)


def needs_its_specimen(observation: fhir.Observation, terminology: Terminology) -> bool:
    """Return True for a blood gas whose code does not say whether it is arterial."""
    return any(meaning.code.vessel != "any" for meaning in meanings(observation.code, terminology))


def _unresolved_drugs(record: PatientRecord, terminology: Terminology) -> Iterator[_Unresolved]:
    """Yield the unresolved references to Medications, and to the orders of doses that may matter."""
    products = Products(record, terminology)
    for order in record.all(fhir.MedicationRequest):
        for reference in products.of(order).unresolved:
            yield _Unresolved(order.authored_on or "", reference)
    for dispense in record.all(fhir.MedicationDispense):
        for reference in products.of(dispense).unresolved:
            yield _Unresolved(dispense.when_handed_over or "", reference)
    for statement in record.all(fhir.MedicationStatement):
        began = statement.effective_date_time or ends_of(statement.effective_period)[0]
        if began or "inpatient" in codes_in(statement.category):  # any other is a medication history
            for reference in products.of(statement).unresolved:
                yield _Unresolved(began or "", reference)
    for dose in record.all(fhir.MedicationAdministration):
        product = products.of(dose)
        time = dose.effective_date_time or ends_of(dose.effective_period)[0] or ""
        for reference in product.unresolved:
            yield _Unresolved(time, reference)
        order_id = record.id_of(dose.request)
        may_matter = product.drug or not product.named
        if order_id and may_matter and not record.follow(dose.request, fhir.MedicationRequest):
            yield _Unresolved(time, f"MedicationRequest/{order_id}")


def _unresolved_specimens(record: PatientRecord, terminology: Terminology) -> list[_Unresolved]:
    return [
        _Unresolved(observation.effective_date_time or "", target(observation.specimen))
        for observation in record.all(fhir.Observation)
        if observation.specimen
        and needs_its_specimen(observation, terminology)
        and not record.follow(observation.specimen, fhir.Specimen)
    ]


async def _read(client: FhirClient, reference: str) -> fhir.AnyResource | None:
    """Read one resource, from the cache if it is a Medication. Returns None on failure."""
    resource_type, _, resource_id = reference.partition("/")
    cache = client.medications
    if resource_type == "Medication" and resource_id in cache:
        return cache[resource_id]
    try:
        resource = await client.read(resource_type, resource_id)
    except FhirServerError:
        return None
    if isinstance(resource, fhir.MedicationResource):
        if len(cache) >= MAX_CACHED_MEDICATIONS:
            cache.clear()
        cache[resource_id] = resource
    return resource
