"""Invented patients, as whole FHIR bundles, whose state, score or bundle is easy to get wrong."""

import gzip
import json

import pytest

from app.assessment.assess import assess
from app.assessment.batch import AssessmentConfig
from app.chart.grid import Grid
from app.chart.stays import stay_at
from app.clinical.course import Course
from tests.support.story import chart_of, seconds


@pytest.fixture
def chart(shared_data, name):
    bundle = json.loads(gzip.decompress((shared_data.parent / "cases" / "bedside" / f"{name}.json.gz").read_bytes()))
    resources = [entry["resource"] for entry in bundle["entry"]]
    return chart_of(resources, resources[0]["id"])


def summary(chart):
    assessment = assess(chart, seconds(0), AssessmentConfig())
    steps = assessment.bundle.steps if assessment.bundle else []
    return {
        "state": assessment.state,
        "on_vasopressor": assessment.on_vasopressor,
        "hypoperfusion": assessment.hypoperfusion,
        "comfort_care": assessment.comfort_care,
        "named": assessment.infection and assessment.infection.named,
        "out_of_scope": bool(assessment.out_of_scope),
        "treated": Course(Grid([stay_at(chart, seconds(0))])).facts.antibiotic_given[-1],
        "pushes_antibiotics": any(it.name == "antibiotics" and it.status in ("due", "overdue") for it in steps),
        **{organ.organ: organ.points for organ in assessment.score.organs},
        **{step.name: f"{step.status} {step.note}".strip() for step in steps},
    }


@pytest.mark.parametrize(
    ("name", "expected"),
    {
        "comfort-nursing-order": {"state": "septic-shock", "comfort_care": False, "antibiotics": "overdue ordered"},
        "comfort-only-order": {"state": "septic-shock", "comfort_care": True},
        "hypotension-no-lactate": {"state": "sepsis", "map": "overdue"},
        "untreated": {"treated": False},
        "cultured-untreated": {"treated": False, "hypoperfusion": True},
        "pressor-no-lactate": {"treated": False, "on_vasopressor": True},
        "febrile-neutropenia": {"treated": False},
        "child-untreated": {"treated": False, "coagulation": 2},
        "seventeen": {"state": "suspected-infection", "treated": False},
        "preterm": {"out_of_scope": True, "hypoperfusion": False},
        "transfer": {"state": "sepsis", "on_vasopressor": True, "antibiotics": "done"},
        "fungal": {"state": "sepsis", "on_vasopressor": True, "antibiotics": "done"},
        "influenza": {"state": "sepsis", "named": "influenza", "respiration": 4, "antibiotics": "overdue"},
        "readmitted": {"state": "no-sepsis", "treated": False, "hypoperfusion": True},
        "second-episode": {"state": "septic-shock", "treated": False, "antibiotics": "overdue"},
        "shock-on-prophylaxis": {"treated": False, "antibiotics": "overdue"},
        "shock-on-prokinetic": {"treated": False, "hypoperfusion": True},
        "shock-on-nitrofurantoin": {"state": "septic-shock", "treated": False, "antibiotics": "overdue"},
        "culture-only-ordered": {"cultures": "overdue ordered"},
        "cultures-after-antibiotics": {"cultures": "overdue ordered-after-antibiotics"},
        "high-flow": {"state": "sepsis", "respiration": 4},
        "reservoir-mask": {"state": "sepsis", "respiration": 2},
        "ecmo": {"state": "sepsis", "respiration": 4},
        "dialysis": {"state": "sepsis", "renal": 4},
        "kidney-failure": {"state": "suspected-infection"},
        "cirrhosis": {"state": "suspected-infection"},
        "labour-prophylaxis": {"state": "no-sepsis"},
        "cardiac-surgery": {"state": "no-sepsis"},
        "order-stopped": {"pushes_antibiotics": False},
    }.items(),
)
def test_the_case(chart, expected):
    found = summary(chart)
    assert {key: found[key] for key in expected} == expected
