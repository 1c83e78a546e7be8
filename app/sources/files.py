"""Charts from a file or a folder of FHIR JSON or PhysioNet records, compressed or not."""

import re
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, partial
from pathlib import Path

from app.chart.chart import Chart
from app.chart.doubt_wording import plain_words
from app.chart.doubts import Doubt, Reason
from app.errors import InputError, PatientNotFoundError
from app.sources import physionet
from app.sources.data_files import DataFile, files_in
from app.sources.fhir.bulk import export_folder
from app.sources.fhir.profiles import WarningRules
from app.sources.fhir.read.reader import read_chart
from app.sources.fhir.read.record import Records
from app.sources.fhir_files import FhirFiles
from app.terminology.lookup import Terminology

MEMORY_BYTES = 192 * 2**20  # of NDJSON lines, which take two to four times that as resources
MAX_FILES_NAMED = 5
Readers = dict[str, Callable[[], Chart]]  # by patient id

# Signs that a file which we do not read holds part of the charts: in its name, or else in its first bytes.
_FHIR_OR_ARCHIVE = re.compile(r"\.(ndjson|jsonl|hl7|zip|tar|tgz|bz2|xz|zst|7z|rar)\b|\.json\W", re.IGNORECASE)
_CLINICAL_TABLE = re.compile(
    r"(lab|vital|observation|medication|meds|drug|culture|micro|flowsheet|chartevent).*\.(csv|tsv|xlsx?|parquet)$",
    re.IGNORECASE,
)
_CLINICAL_CONTENT = re.compile(rb'"resourceType"|xmlns="http://hl7.org/fhir"|^MSH\|')
_DOCUMENTATION = {".md", ".html", ".pdf", ".py", ".ipynb", ".toml", ".log"}


class FileSource:
    """Reads its files on first use. Each is read, is irrelevant, or is a doubt in every FHIR chart."""

    def __init__(
        self,
        path: Path,
        terminology: Terminology,
        memory_bytes: int = MEMORY_BYTES,
        *,
        outcomes: WarningRules | None = None,
    ) -> None:
        if not path.exists():
            raise InputError(f"{path} does not exist. SOURCE is a FHIR base URL, a Bundle file or a folder.")
        self._path, self._terminology, self._memory_bytes, self._outcomes = path, terminology, memory_bytes, outcomes
        self._has_read = False
        self.unreadable_lines = 0
        self.caveats: Sequence[str] = ()

    def patient_ids(self) -> list[str]:
        """Return every patient that the files describe."""
        return sorted(self._readers)

    def chart(self, patient_id: str, at: float | None = None) -> Chart:
        """Return a patient's whole chart."""
        # Whoever asks for a patient without listing them first most likely wants no other.
        readers = self._readers if self._has_read else self._read(only=patient_id)
        if patient_id not in readers:
            raise PatientNotFoundError(f"{self._path} holds no patient with that id.")
        return readers[patient_id]()

    @cached_property
    def _readers(self) -> Readers:
        return self._read()

    def _read(self, only: str | None = None) -> Readers:
        """Read every file, and return a function for each patient that makes their chart. `only` drops the others."""
        self._has_read = True
        files = list(files_in(self._path))
        states = (file.path for file in files if file.name == export_folder.STATE)
        caveats = [caveat for state in states for caveat in export_folder.caveats_of(state)]
        fhir_files = self._fhir_files(only)
        readers: Readers = {}
        unread = [file.name for file in files if not self._read_file(file, fhir_files, readers) and _holds_data(file)]
        fhir_files.finish()
        records = fhir_files.records
        records.doubts.update(Doubt(Reason.UNREADABLE_FILE, detail=name) for name in unread[:MAX_FILES_NAMED])
        self.unreadable_lines = fhir_files.unreadable_lines
        caveats += [*_unread_file_caveats(unread), *_shared_doubt_caveats(records, unread)]

        ids = records.described_patient_ids() or records.patient_ids()
        if len(ids) > 1 and records.described_patient_ids() and (undescribed := records.undescribed_ids()):
            caveats.append(f"Left out the resources of {len(undescribed):,} patients who have no Patient resource.")
        self.caveats = caveats
        if only and records.dropped_some and (len(ids) <= 1 or len(records.linked_ids(only)) > 1):
            # What was dropped belongs to a merged record, or must be counted as misfiled beside the only patient.
            return self._readers
        readers |= {patient: partial(self._fhir_chart, records, patient, alone=len(ids) == 1) for patient in ids}
        if not readers:
            raise InputError(
                f"{self._path} holds no patients. Expected FHIR .ndjson or .json files, or PhysioNet .psv or .txt "
                "records, which may be gzipped or in a .zip; unpack any other archive first. For CLIF tables, give "
                "the folder that holds them."
            )
        return readers

    def _fhir_files(self, only: str | None) -> FhirFiles:
        return FhirFiles(self._terminology, self._memory_bytes, only, self._outcomes)

    @staticmethod
    def _read_file(file: DataFile, fhir_files: FhirFiles, readers: Readers) -> bool:
        """Read a FHIR file, or add a PhysioNet record's reader. Return False for any other file."""
        name = file.unpacked_name
        match name.suffix.lower():
            case ".ndjson" | ".jsonl" | ".json":
                return fhir_files.read(file)
            case ".psv":
                read = physionet.read_2019
            case ".txt" if physionet.is_2012_record(file):
                read = physionet.read_2012
            case _:
                return False
        if name.stem in readers:
            raise InputError(f"Two records are named {name.stem}; the second is {file}. Remove or rename one.")
        readers[name.stem] = partial(read, file)
        return True

    def _fhir_chart(self, records: Records, patient_id: str, alone: bool) -> Chart:
        return read_chart(records.of(patient_id, alone=alone), self._terminology)


def _holds_data(file: DataFile) -> bool:
    """Return True if a file that was not read may hold part of the charts, unlike notes, checksums and outputs."""
    name = file.unpacked_name
    if name.suffix.lower() in _DOCUMENTATION or file.name.endswith(export_folder.ERRORS):
        return False
    if re.search(r"\.(md5|sha\d*|crc)$", name.name, re.IGNORECASE):
        return False
    if _FHIR_OR_ARCHIVE.search(name.name) or _CLINICAL_TABLE.search(name.name):
        return True
    try:
        return bool(_CLINICAL_CONTENT.search(file.head(4096)))
    except InputError:
        return True


def _unread_file_caveats(names: list[str]) -> Iterator[str]:
    """Yield a sentence that names the first few files that were not read, if there are any."""
    if names:
        more = f" and {len(names) - MAX_FILES_NAMED:,} more" if len(names) > MAX_FILES_NAMED else ""
        yield (
            f"Not read: {', '.join(names[:MAX_FILES_NAMED])}{more}. Unpack or convert what belongs to the charts, "
            "and move the rest out of the folder."
        )


def _shared_doubt_caveats(records: Records, unread: list[str]) -> Iterator[str]:
    """Yield a sentence for each of the first few doubts that are every patient's."""
    shared = sorted(doubt for doubt in records.doubts if doubt.detail not in unread)
    for doubt in shared[:MAX_FILES_NAMED]:
        yield f"{plain_words(doubt.reason, doubt.concepts, detail=doubt.detail)}."
