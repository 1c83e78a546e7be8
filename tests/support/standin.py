"""A quick stand-in for a FHIR server, on loopback: for load, and for faults that HAPI will not produce on demand.

It honours patient, code, category and date, hides what is not yet known, and takes batches. It also receives webhooks.
"""

import asyncio
import json
import random
import threading
import time
import zlib
from collections import Counter, defaultdict
from contextlib import contextmanager
from datetime import datetime
from functools import cache, lru_cache
from typing import NamedTuple
from urllib.parse import parse_qsl

import msgspec
import uvicorn

from app.terminology.catalog import MEASUREMENTS
from tests.support.postgresql import free_port

FAULTS = ("429", "500", "410", "hang", "cut")
VITAL_SIGNS = {"heart_rate", "respiratory_rate", "spo2", "temperature", "sbp", "dbp", "map", "weight"}
_BY_LOINC = {code: concept for concept in MEASUREMENTS.values() for code in concept.loinc}
DATES = {"date", "effective-time", "authoredon", "collected"}


@lru_cache(maxsize=100_000)
def timestamp(text):
    return datetime.fromisoformat(text).timestamp()


@lru_cache(maxsize=4096)
def parameter(text):
    ((name, value),) = parse_qsl(text)
    return name, frozenset(value.split(",")) if name == "code" else value


@lru_cache(maxsize=4096)
def category_of(code):
    concept = _BY_LOINC.get(code.rpartition("|")[2])
    if concept is None or concept.laboratory:
        return "laboratory"
    return "vital-signs" if concept.name in VITAL_SIGNS else "survey"


class IndexedEntry(NamedTuple):
    """A Bundle entry as JSON, with what it can be searched by."""

    start: float
    end: float
    known: float
    code: str
    category: str
    json: bytes


def indexed(resource):
    """Return a resource ready to be searched for."""
    span = resource.get("effectivePeriod") or resource.get("performedPeriod") or {}
    collected = resource.get("collection", {}).get("collectedDateTime")
    moment = resource.get("effectiveDateTime") or resource.get("authoredOn") or span.get("start") or collected
    start = timestamp(moment) if moment else -float("inf")
    end = timestamp(span["end"]) if "end" in span else float("inf") if span else start
    coding = resource.get("code", {}).get("coding", [{}])[0]
    stated = resource.get("category", [{}])[0].get("coding") if resource["resourceType"] == "Observation" else None
    known = timestamp(resource["issued"]) if "issued" in resource else start
    return IndexedEntry(
        start,
        end,
        known,
        f"{coding.get('system')}|{coding.get('code')}",
        stated[0].get("code") if stated else category_of(str(coding.get("code"))),
        msgspec.json.encode({"resource": resource}),
    )


def searchset(entries):
    return b'{"resourceType":"Bundle","type":"searchset","entry":[' + b",".join(entries) + b"]}"


def resource_in(entry):
    return entry.removeprefix(b'{"resource":').removesuffix(b"}")


def renamed(text, written_as, patient):
    """Return one patient's JSON as another's, so that one chart can fill many beds."""
    return text if written_as == patient else text.replace(written_as.encode(), patient.encode())


@cache
def bomb():
    """Return half a megabyte of gzip that expands to 512 MiB."""
    packer = zlib.compressobj(wbits=31)
    first, later = (packer.compress(b" " * 2**20) + packer.flush(zlib.Z_FULL_FLUSH) for _ in range(2))
    return first + later * 511


class StandIn:
    """The server, as an ASGI application. Its attributes choose the faults and record the traffic."""

    def __init__(self):
        self.charts = {}  # patient id -> (the id its resources were written with, resources by type)
        self.clock = time.time
        self.fault_rate, self.faults = 0.0, Counter()
        self.emptied = set()  # resource types whose searches find nothing; "census" for Encounters by location
        self.misbehaviour = lambda request: None  # from a request's path, query and body to "drip", "pages" or "bomb"
        self.polls = []  # (time, patient id)
        self.deliveries = []
        self._random = random.Random(0)

    def add(self, resources, copies=()):
        """Serve one patient's resources, under the patient's own id or else under each id in `copies`."""
        by_type = defaultdict(list)
        for resource in resources:
            by_type[resource["resourceType"]].append(indexed(resource))
        id = next(it["id"] for it in resources if it["resourceType"] == "Patient")
        self.charts |= dict.fromkeys(copies or [id], (id, by_type))

    def search(self, url):
        kind, _, query = url.partition("?")
        parameters = [parameter(it) for it in query.split("&")]
        named = dict(parameters)
        if kind in self.emptied or kind == "Location" or ("location" in named and "census" in self.emptied):
            return searchset([])
        if "location" in named:
            charts = [(id, *chart) for id, chart in list(self.charts.items())]
            return searchset(
                renamed(entry.json, old, id) for id, old, by_type in charts for entry in by_type["Encounter"]
            )
        patient = named.get("patient") or named["_id"]
        if kind == "Patient":  # asked for once in each poll
            self.polls.append((time.time(), patient))
        dates = {value[:2]: timestamp(value[2:]) for name, value in parameters if name in DATES}
        since, before = dates.get("ge", -float("inf")), dates.get("lt", float("inf"))
        now, codes = self.clock(), named.get("code")
        written_as, by_type = self.charts[patient]
        if named.get("category", "").endswith("LDA"):
            return searchset([])
        category = named.get("category") if kind == "Observation" else None
        entries = [
            entry
            for start, end, known, code, filed_under, entry in by_type[kind]
            if end >= since
            and start < before
            and known <= now
            and (not codes or code in codes or code.rpartition("|")[2] in codes)
            and (not category or filed_under == category)
        ]
        return renamed(searchset(entries), written_as, patient)

    def answer(self, path, query, body):
        """Return the body of the response to a batch, a search or a read. Raises KeyError if there is none."""
        if path == "/fhir":
            pages = (self.search(entry["request"]["url"]) for entry in msgspec.json.decode(body)["entry"])
            entries = b",".join(b'{"response":{"status":"200"},"resource":' + page + b"}" for page in pages)
            return b'{"resourceType":"Bundle","type":"batch-response","entry":[' + entries + b"]}"
        kind, _, id = path.removeprefix("/fhir/").removesuffix("/_search").partition("/")
        if not id:
            return self.search(f"{kind}?{query or body.decode()}")
        if kind != "Patient":
            entries = (entry.json for _, by_type in list(self.charts.values()) for entry in by_type[kind])
            return resource_in({json.loads(entry)["resource"]["id"]: entry for entry in entries}[id])
        written_as, by_type = self.charts[id]
        return renamed(resource_in(by_type["Patient"][0].json), written_as, id)

    async def __call__(self, scope, receive, send):
        body = b""
        while (message := await receive()).get("more_body"):
            body += message["body"]
        body += message.get("body", b"")
        request = scope["raw_path"] + b"?" + scope["query_string"] + body
        if scope["path"].startswith("/fhir") and (misbehaviour := self.misbehaviour(request)):
            await self._misbehave(misbehaviour, request, receive, send)
            return
        status, answer, headers = 200, b"", []
        fault = self._random.choice(FAULTS) if self._random.random() < self.fault_rate else None
        self.faults[fault] += 1
        if scope["path"] == "/clock":
            self.clock, self.polls = lambda: float(body), []
        elif fault and fault.isdigit():
            status, headers = int(fault), [(b"retry-after", b"1")] if fault == "429" else []
        elif message["type"] == "http.disconnect":
            return
        elif scope["path"] == "/webhook":
            self.deliveries.append(json.loads(body))
        else:
            try:
                answer = self.answer(scope["path"], scope["query_string"].decode(), body)
            except KeyError:  # no such patient
                status = 404
        if fault == "hang":
            await asyncio.sleep(3)
        await send({"type": "http.response.start", "status": status, "headers": headers})
        await send({"type": "http.response.body", "body": answer[: len(answer) // 2] if fault == "cut" else answer})

    @contextmanager
    def misbehaving(self, how):
        self.misbehaviour = lambda request: how
        try:
            yield
        finally:
            self.misbehaviour = lambda request: None

    @contextmanager
    def finding_no(self, kind):
        self.emptied = {kind}
        try:
            yield
        finally:
            self.emptied = set()

    async def _misbehave(self, how, request, receive, send):
        """Answer 200, and then go wrong: for as long as `misbehaviour` says so, and the caller stays."""
        headers = [(b"content-encoding", b"gzip")] if how == "bomb" else []
        await send({"type": "http.response.start", "status": 200, "headers": headers})
        hung_up = asyncio.ensure_future(receive())
        while how == "drip" and not hung_up.done() and self.misbehaviour(request):
            await send({"type": "http.response.body", "body": b" ", "more_body": True})
            await asyncio.sleep(0.2)
        hung_up.cancel()
        if how == "pages":
            await asyncio.sleep(0.1)
        link = {"relation": "next", "url": f"?page={self._random.random()}"}
        page = json.dumps({"resourceType": "Bundle", "link": [link]}).encode()
        await send({"type": "http.response.body", "body": {"bomb": bomb, "pages": lambda: page}.get(how, bytes)()})

    def server(self, port):
        return uvicorn.Server(
            uvicorn.Config(self, port=port, lifespan="off", ws="none", log_config=None, timeout_keep_alive=120)
        )

    @contextmanager
    def serving(self):
        """Serve in a thread, and yield the server's origin."""
        port = free_port()
        server = self.server(port)
        thread = threading.Thread(target=server.run)
        thread.start()
        try:
            while not server.started:
                time.sleep(0.02)
            yield f"http://127.0.0.1:{port}"
        finally:
            server.should_exit = True
            thread.join()
