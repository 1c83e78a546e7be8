"""What a prefetch leaves out is fetched from the server."""

import json

import pytest
from msgspec import Raw

from app.sources.fhir.search.prefetched import Prefetched
from tests.support.service import EHR, searchset
from tests.support.story import TERMINOLOGY, Story, seconds

STORY = Story().in_shock().add("Specimen", type={"text": "Arterial blood"})


def to_fetch(search, types, wanted, key_type=None):
    """Return which of the wanted types are fetched, after a prefetch of these types in answer to this search."""
    resources = [resource for resource in STORY.resources if resource["resourceType"] in types]
    prefetched = Prefetched()
    prefetched.add_text(Raw(json.dumps(searchset(resources, self=search and f"{EHR}/{search}")).encode()), key_type)
    return prefetched.to_fetch(wanted, "p", TERMINOLOGY, seconds(0))


@pytest.mark.parametrize(
    ("search", "is_fetched"),
    [
        ("Patient?_id=p", False),
        ("Observation?patient=p&_count=1000&_sort=-date&_format=json", False),
        ("Observation?subject:Patient=p", False),
        ("MedicationAdministration?patient=p&_include:iterate=Medication:ingredient", False),
        ("Observation?patient=p&category=laboratory", True),
        ("Observation?patient=p&combo-code=8867-4", True),
        ("Observation?patient=p&code:in=urn:vitals", True),
        ("Observation?patient=p&_lastUpdated=gt2027-01-01", True),
        ("MedicationRequest?patient=p&authoredon=ge2027-01-01", True),
        ("MedicationAdministration?patient=p&medication=7", True),
        ("Specimen?patient=p&collected=ge2027-01-01", True),
        ("Encounter?_id=7", True),
    ],
)
def test_a_search_with_any_filter_but_the_patient_is_repeated_without_it(search, is_fetched):
    types = [search.partition("?")[0]]
    assert to_fetch(search, types, types) == (types if is_fetched else [])


@pytest.mark.parametrize(
    ("search", "key_type", "expected"),
    [
        ("Observation?patient=p&_include=Observation:specimen", None, ["Specimen", "MedicationAdministration"]),
        (None, "Observation", ["Specimen", "MedicationAdministration"]),
        ("Patient/p/$everything", None, []),
    ],
)
def test_observations_with_included_resources_are_not_the_whole_record(search, key_type, expected):
    wanted = ["Observation", "Specimen", "MedicationAdministration"]
    assert to_fetch(search, ["Observation", "Specimen"], wanted, key_type) == expected
