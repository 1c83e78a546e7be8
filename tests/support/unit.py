"""A small unit with one patient of each kind, and a page as text."""

import html
import re
from dataclasses import replace

import httpx
import msgspec

from tests.support.service import FaultyEhr, Service
from tests.support.story import Story


def stories():
    return {
        "Bed 1": Story(id="well").well(),
        "Bed 2": Story(id="septic").septic(),
        "Bed 3": Story(id="shock").in_shock(),
        "Bed 4": Story(id="unseen"),
        "Bed 5": Story(id="infected").well().infection(-3),
    }


def watching(beds=None, threshold=1.0, **settings):
    """Return a service that watches these stories, given by bed.

    No model alerts unless the threshold is lowered. Set `service.ehr.down` to make the EHR refuse everything.
    """
    beds = beds or stories()
    resources = [it for story in beds.values() for it in story.resources]
    ehr = FaultyEhr(resources, lambda _: httpx.Response(403) if ehr.down else None)
    ehr.down = False
    service = Service(ehr, **settings)
    service.ehr, config = ehr, service.site.config
    cards = {name: msgspec.structs.replace(it.card, threshold=threshold) for name, it in config.models.items()}
    service.site.config = replace(
        config, models={name: replace(config.models[name], card=it) for name, it in cards.items()}
    )
    roster = [{"patient_id": story.id, "place": place} for place, story in beds.items()]
    service.request("PUT", "/v1/census", json={"patients": roster}).raise_for_status()
    return service


def words(markup):
    """Return the text of some HTML, on one line."""
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", markup)).split())


def read(service, path):
    """Return the text of a page."""
    return words(service.request("GET", path).raise_for_status().text)


def rows(service, path="/"):
    """Return the text of the board's rows, by bed and in order."""
    body = service.request("GET", path).raise_for_status().text.partition("<tbody>")[2]
    found = re.findall(r"<tr.*?<a [^>]*>(.*?)</a>(.*?)</tr>", body, re.DOTALL)
    return {words(bed): words(rest) for bed, rest in found}
