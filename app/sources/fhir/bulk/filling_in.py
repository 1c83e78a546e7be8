"""Fetching by search the types that a server leaves out of its `$export`."""

import asyncio
from collections.abc import Iterable
from pathlib import Path

from app.errors import FhirServerError
from app.sources.fhir import resources as fhir
from app.sources.fhir.bulk import downloaded
from app.sources.fhir.bulk.downloads import is_transient
from app.sources.fhir.bulk.export_folder import DATA, FILLED_IN, ExportFolder, Progress, as_line
from app.sources.fhir.bulk.search_export import PatientSearches
from app.sources.fhir.client.requests import FhirClient, Query
from app.sources.fhir.search.searches import patient_parameter
from app.terminology.lookup import Terminology

READS_AT_ONCE = 100


class FillingIn:
    """Fetches the types that an export left out. Each step writes its own file, so a stopped run can resume."""

    def __init__(self, client: FhirClient, terminology: Terminology, folder: ExportFolder, progress: Progress) -> None:
        self._client, self._terminology, self._folder, self._progress = client, terminology, folder, progress

    async def run(self) -> str:
        """Fetch the types that were not asked of the export. Return in words what is still missing, if anything."""
        types = [kind for kind in self._folder.state.left_out if kind != "Medication"]
        patients = downloaded.patients_in(self._files("Patient", "Encounter")) if types else []
        problems = []
        if patients and "Specimen" in types and (refusal := await self._refusal_of_specimens(patients[0])):
            types.remove("Specimen")
            if refusal.status == 403:  # the server has them, and one may be a patient's only culture
                problems.append("searching for Specimen is forbidden")
            gases = downloaded.gas_specimens_named_in(self._files("Observation"), self._terminology)
            await self._read_each("Specimen", gases)
        searches = PatientSearches(self._client, self._terminology, self._folder, self._progress, types)
        missing = await searches.run(patients if types else [], FILLED_IN)
        if self._folder.files() and not self._files("Medication"):
            await self._fetch_medications()
        if missing:
            problems.append(f"searches for {', '.join(types)} failed: {missing}")
        return "; ".join(problems)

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

        A server that offers neither must write its drugs inline, or each chart will report a gap.
        """
        if (found := await self._search("Medication", [])) is not None:
            self._write("Medication", found)
        else:
            uses = self._files("MedicationRequest", "MedicationAdministration", "MedicationDispense", FILLED_IN)
            await self._read_each("Medication", downloaded.medications_named_in(uses))

    def _files(self, *beginnings: str) -> list[Path]:
        """Return the data files of these types, or with this prefix."""
        starts = tuple(it if it == FILLED_IN else f"{it}." for it in beginnings)
        return [file for file in self._folder.files() if file.name.startswith(starts) and file.name.endswith(DATA)]

    async def _search(self, kind: str, query: Query) -> list[fhir.AnyResource | None] | None:
        """Return None if the server has no such search."""
        if kind in self._client.profile.lacks:
            return None
        pages: list[fhir.Bundle] = []
        try:
            await self._client.search(kind, query, pages)
        except FhirServerError as error:
            _raise_unless_refusal(error)
            return None
        return [entry.resource for page in pages for entry in page.entry]

    async def _read_each(self, kind: str, ids: list[str]) -> None:
        async def read(resource_id: str) -> fhir.AnyResource | None:
            try:
                return await self._client.read(kind, resource_id)
            except FhirServerError as error:
                _raise_unless_refusal(error)
                return None

        if self._folder.has(f"{FILLED_IN}{kind}{DATA}"):
            return
        found: list[fhir.AnyResource | None] = []
        for first in range(0, len(ids), READS_AT_ONCE):
            self._progress(f"Reading {kind} {first + 1:,} of {len(ids):,}")
            found += await asyncio.gather(*map(read, ids[first : first + READS_AT_ONCE]))
        self._write(kind, found)

    def _write(self, kind: str, resources: Iterable[fhir.AnyResource | None]) -> None:
        with self._folder.writing(f"{FILLED_IN}{kind}{DATA}") as stream:
            stream.writelines(
                as_line(it) for it in resources if isinstance(it, fhir.MedicationResource | fhir.Specimen)
            )


def _raise_unless_refusal(error: FhirServerError) -> None:
    if is_transient(error) or error.status == 401:
        raise error
