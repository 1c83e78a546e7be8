"""An EHR that holds only what has happened by the service's time, as a real one does."""

from datetime import datetime

from tests.support.service import FaultyEhr, Service, searchset


def timely_service(stories, **settings):
    """Return a service that watches these stories. They may be complete beforehand, or be added to later."""
    by_id = {story.id: story for story in stories}

    def so_far(request):
        kind = request.url.path.removeprefix("/fhir/").removesuffix("/_search")
        parameters = f"{request.url.query.decode()}&{request.content.decode()}&"
        story = next((story for id, story in by_id.items() if f"patient={id}&" in parameters), None)
        if story is None:
            ehr.resources = [resource for story in stories for resource in story.resources]
            return None
        return searchset([it for it in story.resources if it["resourceType"] == kind and _time(it) <= service.now])

    ehr = FaultyEhr([], so_far)
    service = Service(ehr, roster_stale_hours=99, **settings)
    service.request("PUT", "/v1/census", json={"patients": list(by_id)}).raise_for_status()
    return service


def _time(resource):
    period = resource.get("effectivePeriod", {})
    moment = (
        resource.get("issued") or resource.get("effectiveDateTime") or resource.get("authoredOn") or period.get("start")
    )
    return datetime.fromisoformat(moment).timestamp() if moment else 0
