"""What `check` proposes, and what it turns down."""

from pathlib import Path

import pytest

from app.check.draft import draft_overlay
from app.check.sample import sample_files
from app.terminology.lookup import Terminology
from benchmarks.check_mapping import SOFA, Style, score_mimic, share, simulated, write
from tests.support.command import run, timeline
from tests.support.story import Story, when

STYLES = Path(__file__).parent / "styles"
LOCAL = "urn:example:local"
LABORATORY = {"category": [{"coding": [{"code": "laboratory"}]}]}


def local(name):
    return {"coding": [{"system": LOCAL, "code": name, "display": name}]}


def chart(story, name, value, unit, *, wobble=0.02, **fields):
    for hour in range(24):
        story.observe("", value * (1 + wobble * (hour % 5 - 2)), unit, -hour, **fields).last["code"] = local(name)
    return story


@pytest.fixture
def proposals(tmp_path):
    def of(story):
        standard = Terminology([])
        sample = sample_files(write(story.resources, tmp_path / "site.ndjson"), standard)
        return {it.usage.code: it for it in draft_overlay(sample.records, standard).proposals}

    return of


@pytest.mark.parametrize(
    ("name", "value", "unit", "concept"),
    [
        ("NIBPMEAN", 75, "mmHg", "map"),
        ("ABPs", 120, "mmHg", "sbp"),
        ("Temp (oral)", 98.6, "degF", "temperature"),
        ("PaO₂", 12, "kPa", "pao2"),
        ("S-Kreatinin", 90, "umol/L", "creatinine"),
        ("BLRBN TOT", 0.8, "mg/dL", "bilirubin"),
        ("CO2", 24, "mmol/L", "bicarbonate"),
        ("CO2", 40, "mmHg", "paco2"),
        ("Calcium", 2.2, "mmol/L", "calcium"),
        ("Calcium", 1.15, "mmol/L", "calcium_ionised"),
    ],
)
def test_name_unit_and_values_decide_together(proposals, name, value, unit, concept):
    found = proposals(chart(Story(), name, value, unit))[name]
    assert (found.concept, found.verdict) == (concept, "proposed")


@pytest.mark.parametrize(
    ("name", "value", "unit"),
    [
        ("HR alarm high", 120, "/min"),
        ("MAP goal", 65, "mmHg"),
        ("Resp rate (set)", 16, "/min"),
        ("Sodium, urine", 135, "mmol/L"),
        ("Creatinine pleural", 1.1, "mg/dL"),
        ("pO2 venous", 70, "mmHg"),
        ("CreatinineApacheIV", 1.1, "mg/dL"),
        ("MAP", 10, "cm[H2O]"),
        ("WBC", 8, "#/hpf"),
        ("pH", 6, ""),
    ],
)
def test_a_lookalike_is_turned_down_even_with_no_rival(proposals, name, value, unit):
    assert proposals(chart(Story(), name, value, unit))[name].verdict == "turned-down"


def test_a_specimen_gives_away_a_urine_result(proposals):
    story = Story().add("Specimen", type={"text": "Urine"})
    chart(story, "Glucose", 120, "mg/dL", specimen={"reference": f"Specimen/{story.last['id']}"})
    assert "urine" in proposals(story)["Glucose"].why


def test_a_heart_rate_that_never_changes_is_doubted(proposals):
    assert proposals(chart(Story(), "HR", 120, "/min", wobble=0))["HR"].verdict == "doubtful"


def test_the_flowsheet_copy_of_a_result_is_turned_down(proposals):
    found = proposals(chart(chart(Story(), "Platelet count", 200, "K/uL"), "PLT", 200, "K/uL", **LABORATORY))
    assert (found["PLT"].verdict, found["Platelet count"].verdict) == ("proposed", "turned-down")


def test_a_missing_unit_is_inferred_from_the_values_and_a_false_one_is_doubted(proposals):
    found = proposals(chart(chart(Story(), "Creat", 90, ""), "Bili", 17, "mg/dL"))
    assert (found["Creat"].verdict, found["Creat"].unit) == ("proposed", "umol/L")
    assert (found["Bili"].verdict, found["Bili"].factor) == ("doubtful", pytest.approx(1 / 17.1))


def test_a_row_with_an_uninformative_name_is_only_a_hint(proposals):
    found = proposals(chart(Story(), "Row 17", 37, "Cel", wobble=0.005))["Row 17"]
    assert (found.concept, found.verdict) == ("temperature", "doubtful")


def test_short_drug_names(proposals):
    story = Story().infuse("x", medicationCodeableConcept=local("LEVO GTT"))
    for name in (
        "LEVO 50 MCG TAB",
        "VNCMYCN IVPB",
        "ZORBAPENEM",
        "GENT EYE DROPS",
        "NS BOLUS 500 ML",
        "1/2 NS",
        "INSULIN IN NS",
    ):
        story.add("MedicationAdministration", medicationCodeableConcept=local(name), effectiveDateTime=when(-1))
    found = proposals(story)
    sure = {code: it.concept for code, it in found.items() if it.verdict == "proposed"}
    assert sure == {"LEVO GTT": "norepinephrine", "VNCMYCN IVPB": "vancomycin"}
    assert (found["ZORBAPENEM"].concept, found["ZORBAPENEM"].verdict) == ("antibiotic", "doubtful")


@pytest.mark.parametrize("style", ["terse", "wordy"])
def test_the_draft_as_it_stands_gives_the_states_of_the_standard_codes(style, tmp_path, monkeypatch):
    def states(source):
        return [(row["patient_id"], row["time"], row["state"], row["sofa"]) for row in timeline(source, tmp_path)]

    resources = simulated(40, seed=3)
    expected = states(write(resources, tmp_path / "standard.ndjson"))
    recoded = write(Style(STYLES / f"{style}.toml").recode(resources), tmp_path / "local.ndjson")
    assert {"no-sepsis", "sepsis", "septic-shock"} <= {it[2] for it in expected}
    assert not {"no-sepsis", "septic-shock"} & {it[2] for it in states(recoded)}

    assert run("check", recoded, "--out", tmp_path / "draft.toml").status == 0
    monkeypatch.setenv("SEPSIS_CDS_OVERLAYS", str(tmp_path / "draft.toml"))
    assert states(recoded) == expected


def test_mimic_with_its_overlay_off(shared_data):
    scored = score_mimic(shared_data / "mimic-iv-fhir")
    found, _ = share([it for it in scored if it.truth in SOFA], right=True)
    wrong, _ = share([it for it in scored if it.proposed in SOFA], right=False)
    assert found.value >= 0.9
    assert wrong.value <= 0.01
