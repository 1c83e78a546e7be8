"""The service in this process, and a FHIR server that exists only to go wrong."""

import asyncio
from uuid import uuid4

import httpx

from app.api.service import create_app
from app.settings import Settings
from app.site import Site
from tests.story import NOW, bundle, site

EHR = "http://127.0.0.1:9/fhir"  # never dialled: requests to it go to a FaultyEhr


class Service:
    def __init__(self, ehr=None, *, no_auth=True, clock=NOW.timestamp, **settings):
        self.site = Site(Settings(**({"fhir_url": EHR} if ehr else {}) | settings))
        self.site.method = site().method
        self._options = {"no_auth": no_auth, "clock": clock, "transport": ehr and httpx.MockTransport(ehr)}

    def request(self, method, path, *, client="127.0.0.1", **more):
        async def call():
            self.api = create_app(self.site, **self._options)
            transport = httpx.ASGITransport(self.api, client=(client, 1))
            async with (
                self.api.router.lifespan_context(self.api),
                httpx.AsyncClient(transport=transport, base_url="http://localhost") as http,
            ):
                return await http.request(method, path, **more)

        return asyncio.run(call())

    def hook(self, patient="p", **fields):
        context = {"userId": "Practitioner/1", "patientId": patient}
        body = {"hook": "patient-view", "hookInstance": str(uuid4()), "context": context, **fields}
        return self.request("POST", "/cds-services/sepsis-risk", json=body)

    def headlines(self, patient="p", **fields):
        response = self.hook(patient, **fields)
        assert response.status_code == 200, response.text
        return [(card["indicator"], card["summary"]) for card in response.json()["cards"]]


def searchset(resources, next=None, self=None):
    links = [{"relation": name, "url": url} for name, url in (("next", next), ("self", self)) if url]
    return bundle(resources, type="searchset", link=links)


class FaultyEhr:
    """Ignores every search parameter, as a server may, unless `fault(request)` has another answer."""

    def __init__(self, resources, fault=lambda request: None):
        self.resources, self.fault, self.requests = resources, fault, []

    def of(self, kind):
        return [it for it in self.resources if it["resourceType"] == kind]

    def asked(self, text):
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
