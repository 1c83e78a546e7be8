"""Mock FHIR servers, each as strict as its vendor's public documents say that it is. None is ever dialled."""

import json
import re
from datetime import datetime
from typing import ClassVar
from urllib.parse import urlencode

import httpx

from app.terminology.lookup import LOINC
from tests.support.service import EHR, Service, searchset
from tests.support.vendor_shapes import EPIC, SHAPES, of_type, patients

DATES = {"date", "effective-time", "authoredon", "collected"}


class RefusedError(Exception):
    """Makes a mock server answer with this status, and this vendor's code."""

    def __init__(self, status=400, code=None):
        self.status, self.code = status, code


def outcome(code, severity="warning", kind="processing"):
    """Return an OperationOutcome with one issue, which has this code of Epic's if any."""
    details = {"details": {"coding": [{"system": f"{EPIC}.657369", "code": code}]}} if code else {}
    return {"resourceType": "OperationOutcome", "issue": [{"severity": severity, "code": kind, **details}]}


def state_and_doubt(service, patient_id="well"):
    """Return a patient's state, and whether anything stood in the way of assessing it."""
    found = service.get(f"/v1/patients/{patient_id}/assessment")
    return found["state"], bool(found["cannot_assess"])


def _tokens(concepts):
    codings = [coding for concept in concepts for coding in concept.get("coding", ())]
    return {coding["code"] for coding in codings} | {f"{coding.get('system')}|{coding['code']}" for coding in codings}


def _timestamp(text):
    return datetime.fromisoformat(text if "T" in text else f"{text}T00:00:00-06:00").timestamp()


def _span(resource):
    moment = resource.get("effectiveDateTime") or resource.get("authoredOn")
    span = (
        resource.get("effectivePeriod")
        or resource.get("performedPeriod")
        or resource.get("collection", {}).get("collectedPeriod")
    )
    span = span or {"start": moment, "end": moment}
    return _timestamp(span["start"]), _timestamp(span["end"]) if "end" in span else float("inf")


def _matches(resource, name, value):
    if name in DATES:
        start, end = _span(resource)
        return end >= _timestamp(value[2:]) if value.startswith("ge") else start < _timestamp(value[2:])
    if name in ("code", "category"):
        return bool(
            _tokens([resource["code"]] if name == "code" else resource.get("category", ())) & set(value.split(","))
        )
    match name:
        case "patient":
            return resource["subject"]["reference"].endswith(f"Patient/{value}")
        case "_id" | "status":
            return resource.get(name.strip("_")) in value.split(",")
        case "identifier":
            return value in [f"{each['system']}|{each['value']}" for each in resource["identifier"]]
    return True


class Hapi:
    """Follows the standard, and takes `_offset`. The other servers narrow it."""

    shape = "hapi"
    default_page, largest_page = 20, 1000
    takes_batch = takes_post = takes_offset = True

    def __init__(self, charts=None):
        self.resources, self.requests, self.refusals = [], [], []
        for chart in patients().values() if charts is None else charts:
            self.add(chart)

    def add(self, resources):
        self.resources += [it for it in SHAPES[self.shape](resources) if it not in self.resources]

    def service(self, profile=None, **settings):
        return Service(self, **({"fhir_profile": profile} if profile else {}) | settings)

    def __call__(self, request):
        self.requests.append(request)
        status, body = self._respond(request.method, request.url, request.content)
        return httpx.Response(status, json=body)

    def _respond(self, method, url, content=b""):
        try:
            return 200, self._route(method, url, content)
        except RefusedError as error:
            self.refusals.append(url)
            return error.status, outcome(error.code, "fatal")

    def _route(self, method, url, content):
        kind, _, id = url.path.removeprefix("/fhir").strip("/").partition("/")
        if method == "POST" and not (self.takes_post if kind else self.takes_batch):
            raise RefusedError(405)
        if not kind:
            responses = [
                self._respond("GET", httpx.URL(f"{EHR}/{entry['request']['url']}")) for entry in _entries(content)
            ]
            entries = [{"response": {"status": str(status)}, "resource": body} for status, body in responses]
            return {"resourceType": "Bundle", "type": "batch-response", "entry": entries}
        if id and id != "_search":
            return self.read(kind, id)
        if len(url.query) > 2048 and not self.takes_post:
            raise RefusedError(414)
        return self.search(kind, httpx.QueryParams(content.decode() or url.query))

    def read(self, kind, id):
        for resource in of_type(self.resources, kind):
            if resource["id"] == id:
                return resource
        raise RefusedError(404)

    def found(self, kind, query):
        return [it for it in of_type(self.resources, kind) if all(_matches(it, *each) for each in query.multi_items())]

    def search(self, kind, query):
        found = self.found(kind, query)
        cursor = "_offset" if self.takes_offset and "_offset" in query else "page"
        start = int(query.get(cursor, 0))
        end = start + self.page_length(query, start)
        here = f"{EHR}/{kind}?"
        following = here + urlencode(query.set(cursor, end).multi_items()) if end < len(found) else None
        return searchset(found[start:end], next=following, self=here + str(query))

    def page_length(self, query, start):
        return min(int(query.get("_count", self.default_page)), self.largest_page)


def _entries(content):
    return json.loads(content)["entry"]


class Epic(Hapi):
    """Takes no batch and no Observation search without a category or code, and adds warnings to its pages."""

    shape = "epic"
    default_page = largest_page = 50
    takes_batch = takes_offset = False

    def __init__(self, charts=None, refuses=(), withholds=()):
        """`refuses` and `withholds` are categories or types that the app is not registered for."""
        super().__init__(charts)
        self.refuses, self.withholds = set(refuses), set(withholds)

    def found(self, kind, query):
        if kind == "MedicationStatement":
            raise RefusedError(404)
        if kind == "List":
            return super().found(kind, query.remove("code"))
        if kind == "Specimen" or not ("patient" in query or "_id" in query):
            raise RefusedError(code="59108")
        if kind == "Observation" and not ("category" in query or "code" in query):
            raise RefusedError(code="59108")
        if "," in query.get("category", "") or self.refuses & {kind, query.get("category")}:
            raise RefusedError()
        if "_lastUpdated" in query or (kind == "Procedure" and "T" in query.get("date", "")):
            raise RefusedError()
        unseen = self.refuses | self.withholds
        return [it for it in super().found(kind, query) if not unseen & {kind, *_tokens(it.get("category", ()))}]

    def search(self, kind, query):
        page = super().search(kind, query)
        notes = [] if page["entry"] else [outcome("4101")]
        if "_include" in query:
            notes.append(outcome("4122"))
        unseen = self.refuses | self.withholds
        by_code = kind == "Observation" and "category" not in query and any(map(str.islower, unseen))
        if by_code or unseen & {kind, query.get("category")}:
            notes.append(outcome("59204"))
        page["total"] = len(page["entry"])
        page["entry"] += [{"resource": it, "search": {"mode": "outcome"}} for it in notes]
        return page


class Oracle(Hapi):
    """Takes only the types and search parameters that it declares."""

    shape = "oracle"
    default_page, largest_page = 50, 200
    takes_post = takes_offset = False
    PARAMETERS: ClassVar = {
        "Patient": {"_id"},
        "Encounter": {"patient", "date", "status"},
        "Observation": {"patient", "code", "category", "date"},
        "MedicationAdministration": {"patient", "status", "effective-time"},
        "MedicationRequest": {"patient", "status"},
        "Procedure": {"patient", "date"},
        "ServiceRequest": {"patient"},
        "Condition": {"patient"},
        "DiagnosticReport": {"patient", "date"},
        "MedicationDispense": {"patient"},
        "Specimen": {"_id"},
    }

    def __init__(self, charts=None, lenient=False):
        """A lenient one takes a POST and any page size, and ignores the parameters that it does not know."""
        super().__init__(charts)
        self.lenient = self.takes_post = lenient

    def read(self, kind, id):
        if kind not in self.PARAMETERS:
            raise RefusedError(404)
        return super().read(kind, id)

    def found(self, kind, query):
        if kind not in self.PARAMETERS:
            raise RefusedError(404)
        unknown = query.keys() - self.PARAMETERS[kind] - {"_count", "page"}
        if not query.keys() & self.PARAMETERS[kind] & {"patient", "_id"}:
            raise RefusedError()
        if not self.lenient and (
            unknown or int(query.get("_count", 0)) > self.largest_page or len(query.get_list("date")) == 1
        ):
            raise RefusedError()
        if not all(re.match(r"[gl][et].{10}T", it) for it in query.get_list("effective-time")):
            raise RefusedError()
        found = super().found(kind, httpx.QueryParams([it for it in query.multi_items() if it[0] not in unknown]))
        if any(not it.startswith(LOINC) for it in query.get("code", LOINC).split(",")):
            return [it for it in found if "vital-signs" not in _tokens(it["category"])]
        return found

    def page_length(self, query, start):
        return 37 if start else super().page_length(query, start)  # later pages may be short


SERVERS = {"hapi": Hapi, "epic": Epic, "oracle": Oracle}
