"""Reads FHIR JSON files into records: NDJSON, Bundles, arrays of resources, saved searches and bulk exports."""

import re
from codecs import BOM_UTF8
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from functools import lru_cache, partial
from io import BufferedReader
from itertools import chain, filterfalse
from typing import Any

import msgspec

from app.chart.doubts import Doubt, Reason
from app.errors import InputError
from app.sources.data_files import MAX_DOCUMENT_BYTES, DataFile, read_rest, too_large
from app.sources.fhir import resources as fhir
from app.sources.fhir.profiles import WarningRules, known_outcomes
from app.sources.fhir.read.decoding import decode
from app.sources.fhir.read.devices import is_device
from app.sources.fhir.read.elements import status_of
from app.sources.fhir.read.observations import might_be_used
from app.sources.fhir.read.record import Records
from app.sources.fhir.read.revisions import WITHDRAWN
from app.sources.fhir.read.unknown_codes import unit_of
from app.sources.fhir.saved_pages import SavedPage, page_of, with_pages_missing
from app.sources.fhir.search.parts import EXTRA_PARTS, PARTS
from app.sources.spill import BoundedRecords
from app.terminology.lookup import Terminology

_TYPE = re.compile(rb'"resourceType"\s*:\s*"(\w+)"')
_SUBJECT = re.compile(rb'"subject"\s*:\s*\{[^{}]*"reference"\s*:\s*"(?:[^"]*/)?Patient/([^"/]+)"')
_NEEDED_TYPES = {*PARTS, "Medication", "Bundle"}
_OFTEN_EMPTY = {"Procedure", *EXTRA_PARTS}  # many exports have none of these, and still write a file for each type
_BY_PRODUCTS = {
    "error",
    "errors",
    "operationoutcome",
    "deleted",
    "log",
}  # in the names of an export's other files


class _ManifestFile(msgspec.Struct):
    """One file that a bulk export's manifest lists."""

    type: str = ""
    count: int = 0


class _Outline(msgspec.Struct, rename="camel"):
    """The top-level fields of a JSON object that the FHIR decoder skips: a search's total, or a manifest's files."""

    total: Any = None
    output: list[_ManifestFile] | None = None
    error: list[_ManifestFile] | None = None


class FhirFiles:
    """Reads files into `records`. What is missing from them becomes a doubt that names the file."""

    def __init__(
        self, terminology: Terminology, memory_bytes: int, only: str | None, outcomes: WarningRules | None = None
    ) -> None:
        self.records = BoundedRecords(self._parse, memory_bytes, only)
        self.records.outcomes = outcomes
        self.unreadable_lines = 0
        self._may_be_read = lru_cache(maxsize=8192)(partial(_may_be_read, terminology))
        self._pages: list[SavedPage] = []
        self._manifests: dict[str, _Outline] = {}
        self._lines_by_type = Counter[type]()

    def read(self, file: DataFile) -> bool:
        """Read a file by what it holds, whatever its name. Return False if it is JSON but not FHIR."""
        named_as_ndjson = file.unpacked_name.suffix.lower() != ".json"
        with file.open() as stream:
            lines = filterfalse(bytes.isspace, iter(partial(stream.readline, MAX_DOCUMENT_BYTES), b""))
            first = next(lines, b"").removeprefix(BOM_UTF8).strip()
            if first.startswith((b"\xff\xfe", b"\xfe\xff")):
                raise InputError(f"{file} is not UTF-8 text. Save it as UTF-8.")
            if named_as_ndjson and not first and _may_be_a_failed_download(file):
                self.records.add_doubt(Doubt(Reason.READ_FAILED, detail=f"{file.name} is empty"))
            is_one_line_object = first.startswith(b"{") and first.endswith(b"}")
            opens_a_document = first == b"{" or first.startswith(b"[")
            second = next(lines, b"") if is_one_line_object else b""
            if second or (named_as_ndjson and not opens_a_document):
                self._read_lines(file, chain(filter(None, (first, second)), lines))
                return True
            return self._read_document(file, first, stream)

    def finish(self) -> None:
        """Raise the doubts that only all the files together can show."""
        for page in with_pages_missing(self._pages):
            doubt = Doubt(Reason.READ_FAILED, detail=f"{page.file} is one page of several, and not all are there")
            self.records.add_doubt(doubt, min(page.patients) if len(page.patients) == 1 else None)
        found = Counter[str]()
        for kind, count in self._lines_by_type.items():
            found[kind.__name__.removesuffix("Resource")] += count
        for name, manifest in self._manifests.items():
            listed = Counter[str]()
            for output in manifest.output or ():
                listed[output.type] += output.count
            incomplete = [kind for kind in listed if kind in _NEEDED_TYPES and found[kind] < max(listed[kind], 1)]
            if manifest.error and not found["OperationOutcome"]:
                incomplete.append("error")
            if incomplete:
                detail = f"{name} lists {' and '.join(incomplete)} files that are not all there"
                self.records.add_doubt(Doubt(Reason.READ_FAILED, detail=detail))

    def keeps(self, observation: fhir.Observation) -> bool:
        """Return False for an Observation that we never read. Those are most of an export, and only cost memory."""
        return (
            self._may_be_read(bytes(observation.code_json), unit_of(observation))
            or bool(observation.component)
            or is_device(observation)
            or status_of(observation) in WITHDRAWN
        )

    def _read_document(self, file: DataFile, first_line: bytes, stream: BufferedReader) -> bool:
        """Read a resource, a Bundle, an array of them or a manifest. Return False if it is other JSON."""
        text = first_line + b"\n" + read_rest(stream, file)
        if not first_line:
            raise InputError(f"{file} is empty.")
        if b'"resourceType"' not in text and (outline := _outline(text)):
            if outline.output is not None:
                self._manifests[file.name] = outline
            return outline.output is not None
        records = Records(self.records.outcomes)
        try:
            for part in _items(text) if text.startswith(b"[") else [text]:
                self._add(records, decode(part), part, file)
        except InputError as error:
            raise InputError(f"{file}: {error}") from None
        self.records.absorb(records)
        if not records.patient_ids():
            self.records.gaps |= records.gaps
        return True

    def _add(self, records: Records, resource: fhir.AnyResource | None, text: bytes, file: DataFile) -> None:
        if not isinstance(resource, fhir.Bundle):
            self._lines_by_type[type(resource)] += 1
            records.add(resource)
            return
        records.add_page(resource)
        if resource.link or b'"searchset"' in text:
            total = (_outline(text) or _Outline()).total
            self._pages.append(page_of(resource, file.name, total if isinstance(total, int) else None))

    def _read_lines(self, file: DataFile, lines: Iterable[bytes]) -> None:
        """Read NDJSON. A line that does not parse is a doubt, and a file that is mostly such lines is an error."""
        types, unread = Counter[type](), 0
        broken_last_line = b""
        for line in lines:
            try:
                resource = decode(line.removeprefix(BOM_UTF8))
            except InputError:
                if len(line) >= MAX_DOCUMENT_BYTES:
                    raise too_large(file) from None
                unread += 1
                broken_last_line = line
                self._doubt_line(file, line)
                continue
            broken_last_line = b""
            types[type(resource)] += 1
            if type(resource) is fhir.Bundle:
                self._add(self.records, resource, line, file)
            elif resource is not None and (not isinstance(resource, fhir.Observation) or self.keeps(resource)):
                self.records.add_line(line, resource)
        if unread > types.total():
            raise InputError(f"{file} is not NDJSON, which is UTF-8 with one whole FHIR resource on each line.")
        holds_types_we_read = bool(types.keys() - {type(None)})
        if holds_types_we_read and broken_last_line.lstrip().startswith(b"{"):
            # The file was cut short, and nothing says whose the lines after the cut were.
            self.records.add_doubt(Doubt(Reason.UNREADABLE_FILE, detail=file.name))
        self._lines_by_type += types
        self.unreadable_lines += unread

    def _doubt_line(self, file: DataFile, line: bytes) -> None:
        """Raise a doubt for the patient that a broken line names, or else for all. A title line raises none."""
        types = {kind.decode() for kind in _TYPE.findall(line)}
        if b'"' in line and (not types or types & _NEEDED_TYPES):
            patients = {patient.decode(errors="replace") for patient in _SUBJECT.findall(line)}
            for patient_id in patients if len(types) == len(patients) == 1 else [None]:
                self.records.add_doubt(Doubt(Reason.UNREADABLE_FILE, detail=file.name), patient_id)

    @staticmethod
    def _parse(line: bytes) -> fhir.AnyResource | None:
        return decode(line.removeprefix(BOM_UTF8))


def _may_be_a_failed_download(empty_file: DataFile) -> bool:
    """Return True unless an empty file is a finished gzip, or is named for what we skip or is often empty."""
    expected = _NEEDED_TYPES - _OFTEN_EMPTY
    unneeded = {name.lower() for name in (known_outcomes().unneeded | _OFTEN_EMPTY) - expected} | _BY_PRODUCTS
    words = set(re.findall("[a-z]+", empty_file.unpacked_name.stem.lower()))
    is_skipped = words & unneeded and not words & {name.lower() for name in expected}
    return not (empty_file.is_gzipped or is_skipped)


def _items(array: bytes) -> list[bytes]:
    """Return the text of each item of a JSON array."""
    try:
        return list(map(bytes, msgspec.json.decode(array, type=list[msgspec.Raw])))
    except (msgspec.DecodeError, RecursionError) as error:
        raise InputError(f"This is not valid UTF-8 JSON: {error}") from None


def _outline(text: bytes) -> _Outline | None:
    """Return a JSON text's outline, which is empty if it has another shape; None if the text is not JSON."""
    with suppress(msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        with suppress(msgspec.ValidationError):
            return msgspec.json.decode(text, type=_Outline, strict=False)
        return _Outline()
    return None


def _may_be_read(terminology: Terminology, code_json: bytes, unit: str | None) -> bool:
    return might_be_used(fhir.parsed_code(code_json), unit, terminology)
