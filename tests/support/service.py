"""The service in this process, and a mock FHIR server for injecting faults."""

import asyncio
import os
from contextlib import suppress
from pathlib import Path
from typing import ClassVar
from uuid import uuid4

import httpx
from sqlalchemy.exc import SQLAlchemyError

from app.polling.prometheus import metrics_text
from app.service import create_app
from app.settings import Settings
from app.site import Site
from tests.support.privacy import assert_private
from tests.support.story import NOW, bundle, seconds

EHR = "http://127.0.0.1:9/fhir"  # never dialled: requests to it go to a FaultyEhr


class Service:
    """The application, without its timers: a test calls `poll` for each cycle, at the time it chooses."""

    _open: ClassVar[list["Service"]] = []

    def __init__(self, ehr=None, *, no_auth=True, demo=False, clock=None, **settings):
        self.now = NOW.timestamp()
        home = settings.get("home") or Path(os.environ["SEPSIS_CDS_HOME"])
        defaults = {"fhir_requests_per_second": 1e6, "home": home}
        defaults |= {"hook_deadline_seconds": 60, "polled_hook_deadline_seconds": 60}  # a busy machine is no fault
        self.site = Site(Settings(**defaults | ({"fhir_url": EHR} if ehr else {}) | settings), demo=demo)
        transport = ehr and httpx.MockTransport(ehr)
        self.api = create_app(self.site, no_auth=no_auth, clock=clock or (lambda: self.now), transport=transport)
        self.scheduler = self.api.state.scheduler
        self._loop = asyncio.Runner()
        self._open.append(self)

    @classmethod
    def close_all(cls):
        """Close every service that a test opened, and check that its metrics name no patient."""
        while cls._open:
            service = cls._open.pop()
            with suppress(SQLAlchemyError), service.site.database.reading() as connection:
                assert_private(metrics_text(connection, service.site.settings, service.now).decode())
            service.api.state.jobs.stop()
            service.run(service.api.state.http.aclose())
            service._loop.close()
            service.site.database.close()

    def run(self, coroutine):
        return self._loop.run(coroutine)

    def request(self, method, path, *, client="127.0.0.1", token=None, **more):
        if token:
            more["headers"] = {"Authorization": f"Bearer {token}", **more.get("headers", {})}
        http = httpx.AsyncClient(
            transport=httpx.ASGITransport(self.api, client=(client, 1)), base_url="http://localhost"
        )
        return self.run(http.request(method, path, **more))

    def get(self, path):
        return self.request("GET", path).raise_for_status().json()

    def poll(self, hours=None):
        """Run one cycle, at that hour of the story or else a minute after the last."""
        self.now = self.now + 60 if hours is None else seconds(hours)
        self.run(self.scheduler.cycle())
        self.scheduler.run_housekeeping()
        return self

    def alerts(self, closed=False):
        """Return the alerts, oldest first."""
        return self.get(f"/v1/alerts?closed={closed}")["alerts"][::-1]

    def hook(self, patient="p", token=None, **fields):
        """Call `patient-view` with these extra fields, and return the response."""
        context = {"userId": "Practitioner/1", "patientId": patient}
        body = {"hook": "patient-view", "hookInstance": str(uuid4()), "context": context, **fields}
        return self.request("POST", "/cds-services/sepsis-risk", json=body, token=token)

    def headlines(self, patient="p", **fields):
        """Call `patient-view`, and return each card's indicator and summary."""
        response = self.hook(patient, **fields)
        assert response.status_code == 200, response.text
        return [(card["indicator"], card["summary"]) for card in response.json()["cards"]]


def searchset(resources, next=None, self=None):
    """Return a page of search results, with these links."""
    links = [{"relation": name, "url": url} for name, url in (("next", next), ("self", self)) if url]
    return bundle(resources, type="searchset", link=links)


class FaultyEhr:
    """A server that ignores every search parameter, as one may. `fault(request)` can return another response."""

    def __init__(self, resources, fault=lambda request: None):
        self.resources, self.fault, self.requests = resources, fault, []

    def of(self, kind):
        return [it for it in self.resources if it["resourceType"] == kind]

    def asked(self, text):
        """Return the requests whose URL has this text."""
        return [it for it in self.requests if text in str(it.url)]

    def __call__(self, request):
        self.requests.append(request)
        if (answer := self.fault(request)) is not None:
            return answer if isinstance(answer, httpx.Response) else httpx.Response(200, json=answer)
        kind, _, id = request.url.path.removeprefix("/fhir/").removesuffix("/_search").partition("/")
        if not id:
            return httpx.Response(200, json=searchset(self.of(kind)))
        found = [it for it in self.of(kind) if it["id"] == id]
        return httpx.Response(200, json=found[0]) if found else httpx.Response(404)
