"""The simulated ICU's FHIR server. It lives in this process, behind httpx's transport, and opens no socket."""

from collections import defaultdict
from datetime import datetime, timedelta
from functools import lru_cache
from urllib.parse import parse_qsl

import httpx
import msgspec

from app.demo.icu import Icu, SimulatedBed
from app.simulator.fhir.elements import Json

# One bed's vital signs and results go down for a while each day, to show what "cannot assess" looks like.
FAULTY_BED = "ICU 1"
OUTAGE = timedelta(hours=3)
OUTAGE_EVERY = timedelta(hours=24)


class FhirServer:
    """Answers searches by patient, and by an Observation's code and date. Other parameters are ignored."""

    def __init__(self, icu: Icu, base: str, first_outage: datetime) -> None:
        self._icu, self._root, self._first_outage = icu, httpx.URL(base).path, first_outage
        self._charts: dict[str, tuple[datetime, dict[str, list[Json]]]] = {}  # by bed

    def __call__(self, request: httpx.Request) -> httpx.Response:
        """Answer a read, a search, or a batch of them."""
        path = request.url.path.removeprefix(self._root).strip("/").removesuffix("/_search")
        if path:
            status, answer = self._answer(path, (request.url.query or request.content).decode())
        else:
            status, answer = 200, self._answer_batch(msgspec.json.decode(request.content))
        return httpx.Response(status, content=msgspec.json.encode(answer))

    def _answer_batch(self, batch: Json) -> Json:
        entries = []
        for entry in batch["entry"]:
            path, _, query = entry["request"]["url"].partition("?")
            status, resource = self._answer(path, query)
            entries.append({"response": {"status": str(status)}, "resource": resource})
        return {"resourceType": "Bundle", "type": "batch-response", "entry": entries}

    def _answer(self, path: str, query: str) -> tuple[int, Json]:
        """Return the status and the body for one read or search."""
        kind, _, id = path.partition("/")
        parameters = [_parameter(text) for text in query.split("&") if text]
        named = dict(parameters)
        patient_id = id or named.get("patient") or named.get("_id")
        if patient_id is None:  # the census is the only search that names no patient
            encounters = [encounter for bed in self._icu.occupied() for encounter in self._chart(bed)["Encounter"]]
            return 200, _searchset(encounters if kind == "Encounter" else [])
        bed = next((bed for bed in self._icu.beds if bed.patient.id == patient_id), None)
        if bed is None:
            return _outcome(404, "not-found") if id else (200, _searchset([]))
        if kind == "Observation" and bed.name == FAULTY_BED and self._is_down():
            return _outcome(403, "forbidden")  # a 503 would be tried again, and hold up the clock
        found = self._chart(bed)[kind]
        if kind == "Observation":
            found = _observations(found, parameters)
        return (200, found[0]) if id else (200, _searchset(found))

    def _is_down(self) -> bool:
        return self._icu.now >= self._first_outage and (self._icu.now - self._first_outage) % OUTAGE_EVERY < OUTAGE

    def _chart(self, bed: SimulatedBed) -> dict[str, list[Json]]:
        """Return the resources of a bed's patient that exist by now, by type."""
        now = self._icu.now
        if bed.name not in self._charts or self._charts[bed.name][0] != now:
            by_type = defaultdict(list)
            for resource in bed.patient.resources(now):
                by_type[resource["resourceType"]].append(resource)
            for encounter in by_type["Encounter"]:
                for place in encounter.get("location", ()):
                    place["location"]["display"] = bed.name
            self._charts[bed.name] = now, by_type
        return self._charts[bed.name][1]


@lru_cache(maxsize=256)
def _parameter(text: str) -> tuple[str, str]:
    """Parse one parameter. Cached, since a list of codes runs to 20 kB."""
    return parse_qsl(text, keep_blank_values=True)[0]


def _observations(found: list[Json], parameters: list[tuple[str, str]]) -> list[Json]:
    """Filter by date and code. The simulator and the client both write UTC to the second, so times compare as text."""
    for name, value in parameters:
        if name == "date" and value.startswith("ge"):
            found = [observation for observation in found if _time(observation, "end") >= value[2:]]
        elif name == "date" and value.startswith("lt"):
            found = [observation for observation in found if _time(observation, "start") < value[2:]]
        elif name == "code":
            codes = set(value.split(","))
            found = [observation for observation in found if _has_code(observation, codes)]
    return found


def _has_code(observation: Json, codes: set[str]) -> bool:
    return any(f"{coding['system']}|{coding['code']}" in codes for coding in observation["code"].get("coding", ()))


def _time(observation: Json, edge: str) -> str:
    return observation.get("effectiveDateTime") or observation["effectivePeriod"][edge]


def _searchset(resources: list[Json]) -> Json:
    return {"resourceType": "Bundle", "type": "searchset", "entry": [{"resource": resource} for resource in resources]}


def _outcome(status: int, code: str) -> tuple[int, Json]:
    return status, {"resourceType": "OperationOutcome", "issue": [{"severity": "error", "code": code}]}
