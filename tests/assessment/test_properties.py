"""What must hold for every chart: no future, no dependence on form, and live equal to batch."""

import copy
import csv
import io
import random
from datetime import datetime

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from app.assessment.assess import assess
from app.assessment.timeline import write_timeline
from app.chart.time import iso
from app.clinical.definitions import DEFINITIONS
from app.simulator import simulate_patient
from tests.support.story import NOW, Story, chart_of, seconds, shipped_config

quick = settings(max_examples=40, deadline=None, derandomize=True, database=None)
RANGES = {
    "heart_rate": (60, 150), "sbp": (70, 140), "dbp": (35, 69), "map": (50, 95), "temperature": (36, 40),
    "respiratory_rate": (12, 36), "lactate": (1, 5), "creatinine": (0.5, 2.5), "platelets": (60, 300),
    "pao2": (60, 200), "fio2": (21, 100), "gcs_eye": (1, 4), "gcs_verbal": (1, 5), "gcs_motor": (3, 6),
    "urine": (0, 60), "weight": (50, 90), "bilirubin": (0.3, 2.2), "wbc": (3, 25), "ph": (7.1, 7.5), "spo2": (85, 100),
}  # fmt: skip
OTHER_UNITS = {
    "°C": ("[degF]", lambda it: it * 1.8 + 32),
    "mmHg": ("kPa", lambda it: it / 7.5006),
    "kg": ("[lb_av]", lambda it: it / 0.45359237),
    "mL": ("L", lambda it: it / 1000),
    "×10⁹/L": ("/mm3", lambda it: it * 1000),  # noqa: RUF001
}


def eventful(seed, hours=100):
    """Everything at odd minutes, results late and out of order, treatments starting and stopping."""
    rng = random.Random(seed)

    def some_time():
        return rng.randrange(-hours * 12, 0) / 12

    story = Story(-hours - 0.3, years=rng.choice([60, 60, 60, 4]))
    for at in rng.choices([some_time() for _ in range(hours)], k=hours * 2):  # so that moments are charted twice
        chosen = rng.sample(sorted(RANGES), 8)
        for concept in chosen:
            story.measure(
                at, at + rng.choice([0, 0, 0.1, 1.3, 9]), **{concept: round(rng.uniform(*RANGES[concept]), 1)}
            )
    for _ in range(rng.randrange(4)):
        at = some_time()
        story.culture(at).give(rng.choice(["meropenem", "vancomycin", "cefazolin"]), at + rng.uniform(-5, 9))
        story.order(
            "cefepime", at + 1, status="completed", dispenseRequest={"validityPeriod": {"start": iso(seconds(at + 2))}}
        )
    infusions = [("norepinephrine", "ug/kg/min"), ("dopamine", "ug/min"), ("propofol", "mg/h")]
    for drug, unit in infusions * rng.randrange(3):
        at = some_time()
        story.infuse(drug, rng.uniform(0.02, 0.3), unit, at, at + rng.uniform(0.1, 12))
    at = some_time()
    return story.ventilate(at, at + 30)


def as_it_stood(resources, at):
    """The chart as the EHR held it then: nothing later, and what was running had no end yet."""
    kept = []
    for resource in copy.deepcopy(resources):
        span = resource.get("effectivePeriod") or resource.get("performedPeriod") or {}
        times = [resource.get(it) for it in ("issued", "effectiveDateTime", "authoredOn")] + [span.get("start")]
        if any(datetime.fromisoformat(it).timestamp() > at for it in times if it):
            continue
        if "end" in span and datetime.fromisoformat(span["end"]).timestamp() > at:
            del span["end"]
            resource["status"] = "in-progress"
        kept.append(resource)
    return kept


def assessed(resources, at, definition="default"):
    return msgspec.to_builtins(assess(chart_of(resources), at, shipped_config(definition)))


@quick
@given(st.integers(0, 10**6), st.integers(-99 * 60, 0), st.sampled_from(sorted(DEFINITIONS)))
def test_data_after_t_never_changes_the_assessment_at_t(seed, minute, definition):
    resources, at = eventful(seed).resources, seconds(minute / 60)
    assert assessed(resources, at, definition) == assessed(as_it_stood(resources, at), at, definition)


@quick
@given(st.integers(0, 10**6))
def test_order_duplication_and_units_change_nothing(seed):
    resources, rng = eventful(seed, hours=50).resources, random.Random(seed)
    changed = copy.deepcopy(resources)
    for amount in (it["valueQuantity"] for it in changed if "valueQuantity" in it):
        if amount["unit"] in OTHER_UNITS and rng.random() < 0.5:
            unit, convert = OTHER_UNITS[amount["unit"]]
            amount.update(value=convert(amount["value"]), unit=unit, code=unit)
    changed += rng.sample(changed, 50) + [{**it, "id": f"copy-{it['id']}"} for it in rng.sample(changed[2:], 200)]
    rng.shuffle(changed)
    assert assessed(changed, seconds(0)) == assessed(resources, seconds(0))


def as_a_row(assessment):
    row = {
        "state": assessment.state,
        "sofa": assessment.sofa.total,
        "hypoperfusion": int(assessment.hypoperfusion),
        **assessment.scores,
    }
    row |= {
        f"sofa_{organ}": points for organ, points in msgspec.structs.asdict(assessment.sofa).items() if organ != "total"
    }
    for name, event in (("sepsis", assessment.sepsis), ("shock", assessment.shock)):
        row[f"{name}_onset"] = event and iso(event.onset_at.timestamp())
        row[f"{name}_knowable"] = event and iso(event.knowable_at.timestamp())
    for name, risk in assessment.risks.items():
        row |= {f"risk_{name}": risk.probability, f"ppv_{name}": risk.ppv}
    row["onset_hours"] = assessment.onset.hours
    return {name: "" if value is None else str(value) for name, value in row.items()}


@pytest.fixture(scope="module")
def ten_day_stays():
    charts = []
    for seed in range(6):
        story = eventful(seed, hours=245)
        text = msgspec.json.encode(story.resources).replace(b'"p"', b'"p%d"' % seed).replace(b'/p"', b'/p%d"' % seed)
        charts.append(chart_of(msgspec.json.decode(text), f"p{seed}"))
    for index, scenario in enumerate(["septic-shock", "sepsis", "septic-shock"]):
        patient = simulate_patient(3, index, admitted=NOW, scenario=scenario, child=index == 2, minute_vitals=index > 0)
        charts.append(chart_of(patient.resources(), patient.id))
    return charts


def test_live_equals_batch_onset_and_ppv_included_up_to_day_10(ten_day_stays):
    config, out = shipped_config(), io.StringIO()
    write_timeline(ten_day_stays, config, out)
    rows = list(csv.DictReader(io.StringIO(out.getvalue())))
    charts = {chart.patient.id: chart for chart in ten_day_stays}
    with_ppv = [row for row in rows if row["ppv_sepsis"]]
    sample = [*rows[::23], *[row for row in rows if row["hour"] == "240"], *with_ppv[:: len(with_ppv) // 20 + 1]]
    assert {row["state"] for row in sample} >= {"no-sepsis", "sepsis", "septic-shock"}
    assert any(int(row["hour"]) > 216 and row["ppv_sepsis"] for row in sample)
    for row in sample:
        live = as_a_row(assess(charts[row["patient_id"]], datetime.fromisoformat(row["time"]).timestamp(), config))
        assert live == {name: row[name] for name in live}
