"""Whatever one resource holds, the rest of the chart is still read and a card still comes out."""

import json
import os
from functools import cache

import httpx
import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from app.assessment.assess import assess
from app.cache.fetching import to_keep
from app.cache.packing import as_records, packed, unpacked
from app.cards.card import card_for
from app.sources.fhir.read.decoding import decode
from app.sources.fhir.read.reader import read_chart
from app.sources.fhir.read.record import Records
from tests.support.service import EHR, Service, searchset
from tests.support.story import TERMINOLOGY, Story, bundle, coded, period, quantity, seconds, shipped_config, when
from tests.support.vendor_servers import outcome
from tests.support.vendor_shapes import MIXTURE, SHAPES, patients

ODD = [
    None, "", " ", "x", 0, -1, 1e308, -1e308, 10**30, 1e-320, True, [], {}, [{}], [[]], "0001-01-01T00:00:00+14:00",
    "9999-12-31T23:59:59-12:00", "9999", "0001", "2027-13-45", "#", "Patient/", "urn:uuid:", "mL/h", "U/kg/min",
    "1 2 E", "nan", "inf", "-inf", "1e999", "²", "٣", "9" * 5000, "\0", "#1972", "Medication/mix", "..",
    "Specimen/..", "http://[", "?page=2", "LDA", "stopped", "in-progress", "entered-in-error", "min", "mL", "<",
    when(-2), when(-1000), when(1000), "2027-01-02", "2027-01-02T10:00:00", "Bundle", "Patient", "Observation",
    "Medication", "MedicationAdministration", "OperationOutcome", "Unreadable",
]  # fmt: skip
# For a long run: TEST_EXAMPLES=20000 pytest tests/assessment/test_mangled.py
EXAMPLES = int(os.environ.get("TEST_EXAMPLES", "100"))
REMOVED = object()


def varied():
    story = Story(-8).vitals(every=4).infection(-6).measure(-3, lactate=4, weight=70, urine=20, pao2=80, fio2=50, gcs=9)
    story.infuse().infuse("dopamine", 300, "ug/min", -4, -1).ventilate(-5, 2)
    story.give("Lactated Ringers", -2, dosage={"dose": quantity(1, "L"), "rateQuantity": quantity(500, "mL/h")})
    story.give(
        "Normal saline", -2, effectiveDateTime=None, effectivePeriod=period(-2, -1), dosage={"dose": quantity(1, "L")}
    )
    story.order("cefepime", -5, dispenseRequest={"validityPeriod": period(-5, 9)})
    story.add("ServiceRequest", status="active", code={"text": "Lactate"}, authoredOn=when(-1))
    story.add("Specimen", type={"text": "urine culture"}, collection={"collectedPeriod": period(-6, -5)})
    samples = {"origin": quantity(0, "/min"), "period": 60000, "factor": 1, "data": "90 91 92"}
    story.observe("8867-4", 0, "", valueQuantity=None, valueSampledData=samples)
    beats = samples | {"origin": quantity(0, "ms"), "data": "500 510 490"}
    story.observe("", 0, "", valueQuantity=None, valueSampledData=beats).last["code"] = coded(
        "rr_interval", "urn:sepsis-cds:concept"
    )
    story.resources[0]["deceasedDateTime"] = when(50)
    race = {"url": "x/us-core-race", "extension": [{"url": "ombCategory", "valueCoding": {"display": "Asian"}}]}
    story.resources[0] |= {"extension": [race], "meta": {"versionId": "1", "lastUpdated": when(-8), "tag": [{}]}}
    bed = {"location": {"reference": "Location/bed", "display": "MICU"}, "status": "active", "period": period(-7)}
    story.add("Encounter", period=period(-7), partOf={"reference": "Encounter/p-1"}, location=[bed])
    story.add("Condition", code=coded("A41.9", "icd"), verificationStatus=coded("confirmed"))
    story.add("ServiceRequest", status="active", code={"text": "Comfort care only"}, occurrencePeriod=period(5, 9))
    story.add("Procedure", status="completed", code={"text": "Extubation"}, performedDateTime=when(1))
    story.order("", -3, medicationReference={"reference": "Medication/mix"})
    ratio = {"numerator": quantity(30, "mL"), "denominator": quantity(1, "h")}
    story.infuse(request={"reference": f"MedicationRequest/{story.last['id']}"}, dosage={"rateRatio": ratio})
    took = {"url": "x/infuse-over-time", "valueQuantity": quantity(60, "min")}
    story.give("Normal saline", -3, dosage={"dose": quantity(1, "L")}, extension=[took])
    story.measure(-1, lactate=5).last["meta"] = {"versionId": "2", "lastUpdated": when(-1)}
    story.resources.append(story.last | {"meta": {"versionId": "1"}, "valueQuantity": None, "valueString": ">4.0"})
    return [
        *story.resources,
        MIXTURE | {"id": "mix", "amount": {"numerator": quantity(250, "mL")}},
        {"resourceType": "Location", "id": "bed", "name": "Bed 1", "partOf": {"reference": "Location/icu"}},
        {"resourceType": "List", "id": "unit", "status": "current", "entry": [{"item": {"reference": "Patient/p"}}]},
        outcome("4101"),
        searchset(Story(id="q").resources, self=f"{EHR}/Patient?_id=q"),
    ]


@cache
def charts():
    """As JSON: every type, and a child in each vendor's shape, with a few hours of vital signs."""
    child = json.loads(json.dumps(patients()["child"]).replace("child", "p"))
    child = [it for it in child if not _is_an_early_vital_sign(it)]
    return {"standard": json.dumps(varied())} | {it: json.dumps(SHAPES[it](child)) for it in ("epic", "oracle")}


def _is_an_early_vital_sign(resource):
    return (
        "valueQuantity" in resource
        and resource["effectiveDateTime"] < when(-2)
        and resource["valueQuantity"]["unit"] != "kg"
    )


def places(node):
    for key in list(node) if isinstance(node, dict) else range(len(node)):
        yield node, key
        if isinstance(node[key], dict | list):
            yield from places(node[key])


scalars = st.sampled_from(ODD) | st.floats(allow_nan=False, allow_infinity=False) | st.integers() | st.text(max_size=8)
values = st.sampled_from(ODD) | st.just(REMOVED) | scalars | st.lists(scalars, max_size=2)


@st.composite
def mangled(draw):
    """Types are drawn evenly, or nearly every change would fall on a vital sign."""
    resources = json.loads(charts()[draw(st.sampled_from(list(charts())))])
    by_type = {}
    for resource in resources:
        by_type.setdefault(
            (resource["resourceType"], "component" in resource, "valueSampledData" in resource), []
        ).append(resource)
    for _ in range(draw(st.integers(1, 5))):
        resource = draw(st.sampled_from(by_type[draw(st.sampled_from(list(by_type)))]))
        if spots := list(places(resource)):
            (node, key), value = spots[draw(st.integers(0, len(spots) - 1))], draw(values)
            if value is REMOVED:
                del node[key]
            else:
                node[key] = json.loads(json.dumps(value))
    return resources


def assessed(records):
    return assess(read_chart(records.of("p"), TERMINOLOGY), seconds(0), shipped_config())


def records_of(resources):
    records = Records()
    records.add(decode(json.dumps(bundle(resources)).encode()))
    return records


@pytest.mark.parametrize("shape", ["standard", "epic", "oracle"])
def test_the_charts_are_of_shock_before_they_are_mangled(shape):
    assert assessed(records_of(json.loads(charts()[shape]))).state == "septic-shock"


@given(mangled())
@settings(max_examples=EXAMPLES, deadline=None, derandomize=True, database=None)
def test_no_mangled_field_crashes_the_assessment_or_the_pollers_copy(resources):
    records = records_of(resources)
    assessment = assessed(records)
    msgspec.json.encode([assessment, card_for(assessment)])
    copy = as_records(unpacked(packed(to_keep(records.of("p")))), records.gaps)
    assert (assessed(copy).state, assessed(copy).sofa) == (assessment.state, assessment.sofa)


def test_a_version_too_long_to_be_a_number():
    story = Story().measure(lactate=2)
    story.resources.append(story.last | {"meta": {"versionId": "9" * 5000}, "valueQuantity": quantity(5, "mmol/L")})
    assert story.value("lactate") == 5


def test_no_mangled_answer_crashes_a_fetch():
    served = []

    def ehr(request):
        kind, _, id = request.url.path.removeprefix("/fhir/").removesuffix("/_search").partition("/")
        found = [it for it in served if it.get("resourceType") == kind and (not id or it.get("id") == id)]
        return httpx.Response(404 if id and not found else 200, json=found[0] if id and found else searchset(found))

    service = Service(ehr)

    @given(mangled())
    @settings(max_examples=EXAMPLES // 4, deadline=None, derandomize=True, database=None)
    def check(resources):
        served[:] = resources
        assert service.request("GET", "/v1/patients/p/assessment").status_code in (200, 404)

    check()
