"""Writes patients to a folder, laid out like a FHIR bulk export."""

import csv
import gzip
from collections.abc import Iterable
from contextlib import ExitStack
from datetime import datetime
from pathlib import Path

import msgspec

from app.simulator.fhir.admission import shared_resources
from app.simulator.fhir.elements import Json
from app.simulator.patient import SimulatedPatient

RESOURCE_TYPES = (
    "Location",
    "Patient",
    "Encounter",
    "Condition",
    "ServiceRequest",
    "Specimen",
    "MedicationRequest",
    "MedicationAdministration",
    "Procedure",
    "Observation",
)


def write_ndjson(patients: Iterable[SimulatedPatient], folder: Path | str, until: datetime | None = None) -> None:
    """Write one `TYPE.ndjson.gz` for each resource type, and `infection_times.csv`.

    Files of those names are replaced. With `until`, each chart is written as it stood then. Only one patient is held
    in memory at a time.
    """
    folder = Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    with ExitStack() as stack:
        # Every file is written, even if empty, so that none is left over from an earlier cohort.
        files = {
            kind: stack.enter_context(gzip.GzipFile(folder / f"{kind}.ndjson.gz", "wb", compresslevel=3, mtime=0))
            for kind in RESOURCE_TYPES
        }
        table = stack.enter_context((folder / "infection_times.csv").open("w", encoding="utf-8", newline=""))
        infections = csv.writer(table, lineterminator="\n")
        infections.writerow(["patient_id", "time"])
        encoder = msgspec.json.Encoder()

        def write(resources: list[Json]) -> None:
            for kind, file in files.items():
                file.write(encoder.encode_lines(each for each in resources if each["resourceType"] == kind))

        write(shared_resources())
        for patient in patients:
            resources = patient.resources(until)
            write(resources)
            infected = patient.infected_at
            if resources and infected and (until is None or infected <= until):
                infections.writerow([patient.id, infected.isoformat().replace("+00:00", "Z")])
