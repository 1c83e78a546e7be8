"""Fetches by search the types that a server leaves out of its `$export`."""

import asyncio
from collections.abc import Iterable
from pathlib import Path

from app.errors import FhirServerError
from app.sources.fhir import resources as fhir
from app.sources.fhir.bulk import downloaded
from app.sources.fhir.bulk.export_folder import DATA, FILLED_IN, ExportFolder, Progress, as_line
from app.sources.fhir.bulk.search_export import PatientSearches, is_worth_resuming
from app.sources.fhir.client.requests import FhirClient
from app.sources.fhir.search.searches import patient_parameter
from app.terminology.lookup import Terminology

READS_AT_ONCE = 100


class FillIn:
    """Fetches the types that an export left out. Each step writes its own file, so a stopped run can resume."""

    def __init__(self, client: FhirClient, terminology: Terminology, folder: ExportFolder, progress: Progress) -> None:
        self._client, self._terminology, self._folder, self._progress = client, terminology, folder, progress

    async def run(self) -> list[str]:
        """Fetch the types that were not asked of the export. Return in words what is still missing, if anything."""
        unsearchable = (self._client.profile.lacks - {"Specimen"}) | {"Medication"}  # Specimens can still be read
        types = [name for name in self._folder.state.left_out if name not in unsearchable]
        patients = downloaded.patients_in(self._files("Patient.", "Encounter.")) if types else []
        problems = []
        if patients and "Specimen" in types and (refusal := await self._refusal_of_specimens(patients[0])):
            types.remove("Specimen")
            if refusal.status == 403:  # the server has them, and one may be a patient's only culture
                problems.append("searching for Specimen is forbidden")
            gases = downloaded.gas_specimens_named_in(self._files("Observation."), self._terminology)
            await self._read_each("Specimen", gases)
        if types:
            searches = PatientSearches(self._client, self._terminology, self._folder, self._progress, types)
            failures = await searches.run(patients, FILLED_IN)
            problems += [f"searches for {', '.join(types)} failed: {failure}" for failure in failures]
        if self._folder.files() and not self._files("Medication."):
            await self._fetch_medications()
        return problems

    async def _refusal_of_specimens(self, patient_id: str) -> FhirServerError | None:
        """Try one patient's search for Specimens, and return the server's refusal, if any."""
        if "Specimen" in self._client.profile.lacks:
            return FhirServerError("this vendor has no such search")
        try:
            await self._client.search("Specimen", [patient_parameter("Specimen", patient_id)], [])
        except FhirServerError as error:
            _raise_unless_refusal(error)
            return error
        return None

    async def _fetch_medications(self) -> None:
        """Fetch the Medications by search, or else one by one.

        A server that offers neither must write its drugs inline, or each chart will have a gap.
        """
        if "Medication" not in self._client.profile.lacks:
            pages: list[fhir.Bundle] = []
            try:
                await self._client.search("Medication", [], pages)
            except FhirServerError as error:
                _raise_unless_refusal(error)
            else:
                self._write("Medication", (entry.resource for page in pages for entry in page.entry))
                return
        orders_and_doses = self._files("Medication", FILLED_IN)  # MedicationRequest, MedicationAdministration, ...
        await self._read_each("Medication", downloaded.medications_named_in(orders_and_doses))

    def _files(self, *prefixes: str) -> list[Path]:
        """Return the data files whose names begin with one of these."""
        return [file for file in self._folder.files() if file.name.startswith(prefixes) and file.name.endswith(DATA)]

    async def _read_each(self, resource_type: str, ids: list[str]) -> None:
        """Read these resources one by one into a file of their own, unless an earlier run has."""

        async def read(resource_id: str) -> fhir.AnyResource | None:
            try:
                return await self._client.read(resource_type, resource_id)
            except FhirServerError as error:
                _raise_unless_refusal(error)
                return None

        if self._folder.has(_file_name(resource_type)):
            return
        found: list[fhir.AnyResource | None] = []
        for first in range(0, len(ids), READS_AT_ONCE):
            self._progress(f"Reading {resource_type} {first + 1:,} of {len(ids):,}")
            found += await asyncio.gather(*map(read, ids[first : first + READS_AT_ONCE]))
        self._write(resource_type, found)

    def _write(self, resource_type: str, resources: Iterable[fhir.AnyResource | None]) -> None:
        wanted = (resource for resource in resources if isinstance(resource, fhir.MedicationResource | fhir.Specimen))
        with self._folder.writing(_file_name(resource_type)) as stream:
            stream.writelines(map(as_line, wanted))


def _file_name(resource_type: str) -> str:
    return f"{FILLED_IN}{resource_type}{DATA}"


def _raise_unless_refusal(error: FhirServerError) -> None:
    if is_worth_resuming(error):
        raise error
