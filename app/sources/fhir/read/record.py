"""Resources as they arrive, filed by patient, with one version of each."""

from collections import ChainMap, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from hashlib import sha256
from itertools import islice
from typing import Any, TypeVar

import msgspec

from app.chart.arrays import Floats
from app.chart.doubts import Doubt
from app.sources.fhir import resources as fhir
from app.sources.fhir.profiles import Profile, WarningRules, vendor_of
from app.sources.fhir.read.elements import UnusableError, instant, status_of, target
from app.sources.fhir.read.outcomes import gaps_in

R = TypeVar("R", bound=fhir.Resource)
Filed = dict[type, dict[str, fhir.Resource]]  # by type, then id

# Between two versions that carry no version number or time, the higher rank is the later.
_STATUS_RANK = {"entered-in-error": 3, "cancelled": 3, "corrected": 2, "amended": 2}
_NOT_FINAL = {"registered", "preliminary", "in-progress", "active"}
_OBSERVATIONS_TO_TELL_VENDOR = 50


@dataclass
class PatientRecord:
    """One patient's resources: what the reader turns into a Chart."""

    id: str
    resources: Filed
    medications: Mapping[str, fhir.MedicationResource]
    aliases: Mapping[str, str]  # a Bundle's urn:uuid -> id
    gaps: set[str] = field(default_factory=set)  # the source's description of each read that failed
    foreign: int = 0  # how many resources came with these, and do not name this patient
    doubts: set[Doubt] = field(default_factory=set)  # those that its source raised
    # From a source of plain numbers. Four rows: concept index, time, time known, and value in the canonical unit.
    readings: Floats | None = None
    strays: Sequence[fhir.Resource] = ()  # those foreign ones that name no patient that we know of
    locations: Mapping[str, fhir.Location] = field(default_factory=dict)  # by id, where the source has them

    def all(self, kind: type[R]) -> Iterable[R]:
        """Return every resource of a type."""
        return self.resources.get(kind, {}).values()  # type: ignore[return-value]

    def get(self, resource_type: type[R], resource_id: str) -> R | None:
        """Return the resource of this type and id, or None."""
        return self.resources.get(resource_type, {}).get(resource_id)  # type: ignore[return-value]

    def everything(self) -> dict[tuple[type, str], Any]:
        """Return every resource, Medications too, by type and id."""
        own = {(kind, key): resource for kind, filed in self.resources.items() for key, resource in filed.items()}
        return own | {(fhir.MedicationResource, key): medication for key, medication in self.medications.items()}

    def vendor(self) -> Profile | None:
        """Return the profile of the EHR vendor that wrote these resources, if they show it."""
        observations = islice(self.all(fhir.Observation), _OBSERVATIONS_TO_TELL_VENDOR)
        codes = [observation.code for observation in observations if observation.code]
        codes += [kind for encounter in self.all(fhir.Encounter) for kind in encounter.type]
        systems = [identifier.system for patient in self.all(fhir.Patient) for identifier in patient.identifier]
        return vendor_of([*systems, *(coding.system for code in codes for coding in code.coding)])

    def id_of(self, reference: fhir.Reference | None) -> str:
        """Return the id that a reference names, or "" for none."""
        name = target(reference)
        return self.aliases.get(name) or name.rpartition("/")[2]

    def follow(self, reference: fhir.Reference | None, kind: type[R]) -> R | None:
        """Return the resource that a reference names, if it is this patient's and of this type."""
        return self.get(kind, self.id_of(reference))


class Records:
    """The resources of any number of patients."""

    def __init__(self, outcomes: WarningRules | None = None) -> None:
        self.outcomes = outcomes  # how to judge a server's warnings; by default as the shipped profiles do
        self.warnings: set[fhir.Issue] = set()  # all of them, harmless or not
        self._by_subject: dict[str, Filed] = defaultdict(lambda: defaultdict(dict))
        self._own_medications: dict[str, dict[str, fhir.MedicationResource]] = defaultdict(dict)
        self._own_gaps: dict[str, set[str]] = defaultdict(set)
        self._medications: dict[str, fhir.MedicationResource] = {}
        self._locations: dict[str, fhir.Location] = {}
        self._own_strays: dict[str, list[fhir.Resource]] = defaultdict(list)
        self._merged: dict[str, set[str]] = defaultdict(set)  # Patient.link, both ways
        self._replaced: set[str] = set()
        self._aliases: dict[str, str] = {}  # a Bundle's urn:uuid -> id
        self.gaps: set[str] = set()  # a source's own description of each read that failed
        self.doubts: set[Doubt] = set()  # these and the gaps are every patient's
        self._own_doubts: dict[str, set[Doubt]] = defaultdict(set)

    def add(self, resource: fhir.AnyResource | None, full_url: str | None = None) -> None:
        """File a resource, or each of a Bundle's."""
        if type(resource) is fhir.OperationOutcome:
            self.warnings.update(resource.issue)
        if type(resource) is not fhir.Observation and (missing := gaps_in(resource, self.outcomes)):
            self.gaps |= missing
        elif isinstance(resource, fhir.Clinical):
            self._file(self._by_subject[target(resource.subject)], self._key(resource, full_url), resource)
        elif isinstance(resource, fhir.Patient):
            key = self._key(resource, full_url)
            self._file(self._by_subject[f"Patient/{key}"], key, resource)
            self._note_merges(key, resource)
        elif isinstance(resource, fhir.MedicationResource):
            self._medications[self._key(resource, full_url)] = resource
        elif isinstance(resource, fhir.Location):
            self._locations[self._key(resource, full_url)] = resource
        elif isinstance(resource, fhir.Bundle):
            self.add_page(resource)
            if resource.link_to("next"):
                self.gaps.add("a Bundle is one page of several")

    def add_page(self, bundle: fhir.Bundle) -> None:
        """File one page of a Bundle. The caller sees to any further pages."""
        subject, filed = None, None
        for entry in bundle.entry:
            if entry.response and not entry.response.status.startswith("2"):
                self.gaps.add("part of a batch failed")
            resource, url = entry.resource, entry.full_url
            if type(resource) is not fhir.Observation:
                self.add(resource, url)
                continue
            # Nearly every entry is one more Observation of the same patient, under a plain id that is new.
            if filed is None or resource.subject != subject:
                subject, filed = resource.subject, self._by_subject[target(resource.subject)]
                observations = filed[fhir.Observation]
            key = resource.id
            if not key or type(key) is not str or (url and url.startswith("urn:")):
                key = self._key(resource, url)
            if observations.setdefault(key, resource) is not resource:
                self._file(filed, key, resource)

    def absorb(self, other: "Records") -> None:
        """Add the records of one self-contained file, whose Medication ids and gaps apply only to its own patients."""
        if len(described := other.described_patient_ids()) == 1:
            self._own_strays[described[0]] += other._strays(other.linked_ids(described[0]))
        for patient_id in other._subject_ids():
            for resources in other._filed_under(patient_id).values():
                for key, resource in resources.items():
                    self._file(self._by_subject[f"Patient/{patient_id}"], key, resource)
            self._own_medications[patient_id] |= other._medications
            self._own_gaps[patient_id] |= other.gaps
            self._own_doubts[patient_id] |= other.doubts
        self._medications |= other._medications
        self._locations |= other._locations
        self._aliases |= other._aliases
        self._replaced |= other._replaced
        for patient_id, linked in other._merged.items():
            self._merged[patient_id] |= linked
        self.warnings |= other.warnings

    def _note_merges(self, patient_id: str, patient: fhir.Patient) -> None:
        for link in patient.link:
            other = self._patient_id(target(link.other)) or target(link.other).partition("urn:uuid:")[2]
            if other and other != patient_id and link.type in ("replaces", "replaced-by"):
                self._merged[patient_id].add(other)
                self._merged[other].add(patient_id)
                self._replaced.add(other if link.type == "replaces" else patient_id)

    def linked_ids(self, patient_id: str) -> list[str]:
        """Return a patient's id, then those of the records that were merged with it."""
        found = {patient_id: None}
        waiting = [patient_id]
        while waiting:
            new = sorted(self._merged.get(waiting.pop(), set()) - found.keys())
            found |= dict.fromkeys(new)
            waiting += new
        return list(found)

    def _key(self, resource: fhir.Resource | fhir.MedicationResource, full_url: str | None) -> str:
        """Return the id to file a resource under, and note the urn by which its Bundle refers to it."""
        is_urn = full_url is not None and full_url.startswith("urn:")
        if resource.id:
            key = str(resource.id)
        elif full_url:
            key = full_url.rpartition(":" if is_urn else "/")[2]
        else:
            key = sha256(msgspec.json.encode(resource)).hexdigest()
        if is_urn:
            self._aliases[str(full_url)] = key
        return key

    @staticmethod
    def _file(filed: Filed, key: str, resource: fhir.Resource) -> None:
        """File a resource, unless a later version of it is there already."""
        other = filed[type(resource)].setdefault(key, resource)
        if other is not resource and other != resource and _recency(resource) > _recency(other):
            filed[type(resource)][key] = resource

    def patient_ids(self) -> list[str]:
        """Return the id of each patient who is the subject of anything. Merged records count once."""
        return self._without_replaced(self._subject_ids())

    def described_patient_ids(self) -> list[str]:
        """Return the id of each patient who has a Patient resource. Merged records count once."""
        return self._without_replaced(
            {name for filed in self._by_subject.values() for name in filed.get(fhir.Patient, ())}
        )

    def _subject_ids(self) -> set[str]:
        return {name for subject, filed in self._by_subject.items() if filed and (name := self._patient_id(subject))}

    def _without_replaced(self, ids: set[str]) -> list[str]:
        surviving = ids - self._replaced
        return sorted(name for name in ids if name in surviving or surviving.isdisjoint(self.linked_ids(name)))

    def _patient_id(self, subject: str) -> str | None:
        kind, _, name = subject.rpartition("/")
        return name if kind == "Patient" else self._aliases.get(subject)

    def of(self, patient_id: str, *, alone: bool = True) -> PatientRecord:
        """Return a patient's resources, with those of any record merged with theirs.

        With `alone`, everything here was meant to be this patient's, and what is not is accounted for.
        """
        ids = self.linked_ids(patient_id)
        own, *merged = map(self._filed_under, ids)
        if merged:
            own = defaultdict(dict, {kind: dict(resources) for kind, resources in own.items()})
            for resources in (resources for filed in merged for resources in filed.values()):
                for key, resource in resources.items():
                    self._file(own, key, resource)
        subjects = {f"Patient/{name}" for name in ids}
        others = [filed for subject, filed in self._by_subject.items() if subject not in subjects] if alone else []
        suspects = [*self._own_strays.get(patient_id, ()), *(self._strays(ids) if others else ())]
        distinct = {id(resource): resource for resource in suspects}.values()
        strays = [stray for stray in distinct if not self._has_an_owner(target(getattr(stray, "subject", None)), ids)]
        return PatientRecord(
            patient_id,
            own,
            ChainMap(*(self._own_medications[name] for name in ids), self._medications),
            self._aliases,
            self.gaps.union(*(self._own_gaps[name] for name in ids)),
            foreign=max(len(distinct), sum(len(resources) for filed in others for resources in filed.values())),
            doubts=self.doubts.union(*(self._own_doubts[name] for name in ids)),
            strays=strays,
            locations=self._locations,
        )

    def _filed_under(self, patient_id: str) -> Filed:
        """Return one id's resources, gathering in those that name it by a Bundle's urn."""
        own = self._by_subject[f"Patient/{patient_id}"]
        if not self._aliases:
            return own
        for urn in [subject for subject in self._by_subject if self._aliases.get(subject) == patient_id]:
            for resources in self._by_subject.pop(urn).values():
                for key, resource in resources.items():
                    self._file(own, key, resource)
        return own

    def _strays(self, own_ids: Sequence[str]) -> list[fhir.Resource]:
        """Return the resources whose subject is missing, or is no patient that we know of."""
        unowned = [filed for subject, filed in self._by_subject.items() if not self._has_an_owner(subject, own_ids)]
        return [resource for filed in unowned for resources in filed.values() for resource in resources.values()]

    def _has_an_owner(self, subject: str, own_ids: Sequence[str]) -> bool:
        name = self._patient_id(subject)
        return name in own_ids or bool(name and self._by_subject.get(f"Patient/{name}", {}).get(fhir.Patient))


def _meta(resource: fhir.Resource) -> fhir.Meta | None:
    if not isinstance(resource, fhir.Observation):
        return resource.meta
    return fhir.parsed(resource.meta, fhir.Meta)


def _recency(resource: fhir.Resource) -> tuple[int, float, int, bytes]:
    """Return a key that orders the versions of one resource without regard to which arrived first."""
    meta = _meta(resource) or fhir.Meta()
    version = int(meta.version_id[:64]) if meta.version_id and meta.version_id.isdecimal() else 0  # FHIR's longest id
    updated = 0.0
    with suppress(UnusableError):
        updated = instant(meta.last_updated)
    status = status_of(resource) if isinstance(resource, fhir.Clinical) else ""
    rank = -1 if status in _NOT_FINAL else _STATUS_RANK.get(status, 0)
    return version, updated, rank, msgspec.json.encode(resource)
