"""One polled patient on a server that honours its searches."""

import httpx

from app.assessment.assess import assess
from tests.support.service import Service
from tests.support.standin import StandIn, category_of
from tests.support.story import coded


class PolledPatient:
    """A service that polls one story. `requests` are those since the last poll began, with each response's size."""

    def __init__(self, story, **settings):
        self.story, self.server, self.requests = story, StandIn(), []
        self.service = Service(self._answer, **settings)
        self.server.clock = lambda: self.service.now
        self.service.request("PUT", "/v1/census", json={"patients": ["p"]})
        self.publish().poll(0)

    def _answer(self, request):
        kind, _, id = request.url.path.removeprefix("/fhir/").partition("/")
        if kind and id and id != "_search" and kind != "Patient":
            found = [it for it in self.story.resources if (it["resourceType"], it["id"]) == (kind, id)]
            response = httpx.Response(200, json=found[0]) if found else httpx.Response(410)
        else:
            body = self.server.answer(request.url.path, request.url.query.decode(), request.content)
            response = httpx.Response(200, content=body)
        self.requests.append((request, len(response.content)))
        return response

    def publish(self):
        """Have the server hold what the story now does."""
        for resource in self.story.resources:
            if resource["resourceType"] == "Observation" and "category" not in resource:
                resource["category"] = [coded(category_of(resource["code"]["coding"][0]["code"]), "urn:category")]
        self.server.add(self.story.resources)
        return self

    def delete(self, unwanted):
        """Remove the matching resources from the story and the server."""
        self.story.resources[:] = [resource for resource in self.story.resources if not unwanted(resource)]
        return self.publish()

    def poll(self, hours=None):
        """Run one cycle, and return the patient's bed."""
        self.requests.clear()
        return self.service.poll(hours).get("/v1/census")["patients"][0]

    def alert_endings(self):
        return [alert["closed_as"] for alert in self.service.alerts(closed=True) if alert["patient_id"]]

    def stored_chart(self):
        return self.service.run(self.service.scheduler.provider.for_page(self.service.site.source, "p", None))

    def assert_same_as_reading_it_all(self):
        service = self.service
        assert assess(self.stored_chart(), service.now, service.site.config) == assess(
            self.story.chart(), service.now, service.site.config
        )
