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
    def __init__(self, status=400, code=None):
        self.status, self.code = status, code


def outcome(code, severity="warning", kind="processing"):
    details = {"details": {"coding": [{"system": f"{EPIC}.657369", "code": code}]}} if code else {}
    return {"resourceType": "OperationOutcome", "issue": [{"severity": severity, "code": kind, **details}]}


def _tokens(concepts):
    codings = [it for concept in concepts for it in concept.get("coding", ())]
    return {it["code"] for it in codings} | {f"{it.get('system')}|{it['code']}" for it in codings}


def _stamp(text):
    return datetime.fromisoformat(text if "T" in text else f"{text}T00:00:00-06:00").timestamp()


def _span(it):
    moment = it.get("effectiveDateTime") or it.get("authoredOn")
    span = it.get("effectivePeriod") or it.get("performedPeriod") or it.get("collection", {}).get("collectedPeriod")
    span = span or {"start": moment, "end": moment}
    return _stamp(span["start"]), _stamp(span["end"]) if "end" in span else float("inf")


def _matches(it, name, value):
    if name in DATES:
        start, end = _span(it)
        return end >= _stamp(value[2:]) if value.startswith("ge") else start < _stamp(value[2:])
    if name in ("code", "category"):
        return bool(_tokens([it["code"]] if name == "code" else it.get("category", ())) & set(value.split(",")))
    match name:
        case "patient":
            return it["subject"]["reference"].endswith(f"Patient/{value}")
        case "_id" | "status":
            return it.get(name.strip("_")) in value.split(",")
        case "identifier":
            return value in [f"{each['system']}|{each['value']}" for each in it["identifier"]]
    return True


class Hapi:
    """The standard, with `_offset`. The others narrow it."""

    shape, page, most, takes_batch, takes_post, takes_offset = "hapi", 20, 1000, True, True, True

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
        status, body = self._answer(request.method, request.url, request.content)
        return httpx.Response(status, json=body)

    def _answer(self, method, url, content=b""):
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
            answers = [self._answer("GET", httpx.URL(f"{EHR}/{it['request']['url']}")) for it in _entries(content)]
            entries = [{"response": {"status": str(status)}, "resource": body} for status, body in answers]
            return {"resourceType": "Bundle", "type": "batch-response", "entry": entries}
        if id and id != "_search":
            return self.read(kind, id)
        if len(url.query) > 2048 and not self.takes_post:
            raise RefusedError(414)
        return self.search(kind, httpx.QueryParams(content.decode() or url.query))

    def read(self, kind, id):
        for it in of_type(self.resources, kind):
            if it["id"] == id:
                return it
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
        return min(int(query.get("_count", self.page)), self.most)


def _entries(content):
    return json.loads(content)["entry"]


class Epic(Hapi):
    shape, page, most, takes_batch, takes_offset = "epic", 50, 50, False, False

    def __init__(self, charts=None, refuses=(), withholds=()):
        """The categories or types that the app is not registered for."""
        super().__init__(charts)
        self.refuses, self.withholds = set(refuses), set(withholds)

    def found(self, kind, query):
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
    shape, page, most, takes_post, takes_offset = "oracle", 50, 200, False, False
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
            unknown or int(query.get("_count", 0)) > self.most or len(query.get_list("date")) == 1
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
