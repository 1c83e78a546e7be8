"""`check` on files, as an analyst runs it."""

import json
from pathlib import Path

import pytest

from app.terminology.overlay import read_overlay
from benchmarks.check_mapping import write
from tests.support.command import run
from tests.support.story import Story, bundle, coded, when

LOCAL = "urn:example:local"


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def as_ndjson(*stories):
    return write([it for story in stories for it in story.resources], Path("site.ndjson"))


def check_json(source, *options):
    result = run("check", source, "--json", *options)
    assert result.status == 0, result.err
    return json.loads(result.out)


def with_local_lactate(story, system=LOCAL, code="L1", display="Lactate"):
    story.observe("", 2.1, "mmol/L").last["code"] = {"coding": [{"system": system, "code": code, "display": display}]}
    return story


def by_name(entries, key="name"):
    return {it[key]: it for it in entries}


def test_coverage_now_and_with_the_draft():
    found = check_json(as_ndjson(with_local_lactate(Story(id="a").well()), Story(id="b").vitals(every=2, end=-12)))
    now, drafted = (by_name(found[it]["concepts"], "concept") for it in ("coverage", "coverage_with_draft"))
    assert now["heart_rate"] == {"concept": "heart_rate", "patients": 2, "values": 30, "every_hours": 1}
    assert (now["lactate"]["patients"], drafted["lactate"]["patients"]) == (0, 1)
    scores, models = by_name(found["coverage"]["scores"]), by_name(found["coverage"]["models"])
    assert [scores[it]["stays"] for it in ("sofa_cardiovascular", "sofa_liver")] == [2, 1]
    assert scores["sofa_liver"]["why_not"] == "nothing is charted for it"
    assert (models["sepsis"]["stays"], models["pediatric"]["stays"]) == (2, 0)
    assert "18" in models["pediatric"]["why_not"]


def test_the_text_ends_with_what_to_do_and_a_bundle_reads_like_ndjson():
    story = with_local_lactate(Story().well())
    Path("bundle.json").write_text(json.dumps(bundle(story.resources)))
    text = run("check", as_ndjson(story)).out
    assert text.split("\n\n")[-1].startswith("What to do next\n  1. Review draft.toml")
    assert run("check", "bundle.json").out == text.replace("draft.toml", "draft-2.toml")


def test_no_file_is_overwritten():
    source = as_ndjson(with_local_lactate(Story()))
    Path("draft.toml").write_text("mine")
    refused = run("check", source, "--out", "draft.toml")
    assert (refused.status, "exists" in refused.err) == (1, True)
    assert check_json(source)["draft"] == "draft-2.toml"
    assert Path("draft.toml").read_text() == "mine"


def test_an_overlay_in_use_leaves_nothing_to_propose_unless_switched_off(monkeypatch):
    source = as_ndjson(with_local_lactate(Story()))
    monkeypatch.setenv("SEPSIS_CDS_OVERLAYS", check_json(source)["draft"])
    assert check_json(source)["draft"] is None
    assert [it["concept"] for it in check_json(source, "--no-overlay")["unrecognised"]] == ["lactate"]


def test_wrong_and_unknown_units():
    story = Story().vitals(temperature=98.6)
    for hour in range(12):
        story.measure(-hour, creatinine=80 + hour).observe("777-3", 200, "tys/cmm", -hour)
    found = check_json(as_ndjson(story))
    assert {it["concept"]: (it["values"], it["looks_like"]) for it in found["wrong_units"]} == {
        "temperature": (24, "[degF]"),
        "creatinine": (12, "umol/L"),
    }
    assert [(it["concept"], it["unit"]) for it in found["unknown_units"]] == [("platelets", "tys/cmm")]
    assert found["coverage"]["set_aside"]["Platelets: unknown unit"] == 12
    overlay = read_overlay(found["draft"])
    assert overlay.units == {"platelets": {"tys/cmm": 1}}
    assert overlay.codes["http://loinc.org"]["creatinine"] == []  # a factor is for the analyst to accept


def test_doubts_are_counted_by_reason_with_the_stays_that_they_affect():
    story = Story().well().observe("2951-2", 140, "furlongs")
    unnamed = {"coding": [{"system": LOCAL, "code": "4711"}]}
    story.culture(-3).add("MedicationAdministration", medicationCodeableConcept=unnamed, effectiveDateTime=when(-2))
    source = as_ndjson(story)
    found = check_json(source)
    doubts = by_name(found["coverage"]["doubts"], "reason")
    assert [doubts["unknown-drug"][it] for it in ("count", "patients", "stays_affected")] == [1, 1, 1]
    assert (doubts["unknown-unit"]["concepts"], doubts["unknown-unit"]["stays_affected"]) == (["sodium"], 0)
    assert any("with every drug" in step for step in found["next_steps"])
    assert "unknown-drug" in run("check", source).out


def test_the_draft_ignores_a_flowsheet_copy_so_that_it_raises_no_doubt():
    story = Story()
    for hour in range(-12, 0):
        story.observe("2524-7", 1.4, "mmol/L", hour).last["issued"] = when(hour + 0.5)
        copy = story.observe("", 1.4, "mmol/L", hour).last
        copy["code"] = {"coding": [{"system": LOCAL, "code": "F9", "display": "Lactic acid"}]}
        copy.pop("issued", None)
    found = check_json(as_ndjson(story))
    assert read_overlay(found["draft"]).codes == {LOCAL: {"ignore": ["F9"]}}
    assert found["coverage_with_draft"]["doubts"] == []


def test_a_known_lookalike_is_neither_proposed_nor_listed():
    story = Story().observe("8414-5", 70, "mm[Hg]")
    story.last["code"]["text"] = "MAP"
    found = check_json(as_ndjson(story))
    assert (found["unrecognised"], found["draft"]) == ([], None)


def test_cultures_that_appear_only_once_resulted():
    story = Story(admitted=-200).culture(-150)
    for taken in (-149, -60):
        story.add("Observation", code=coded("600-7"), effectiveDateTime=when(taken), issued=when(taken + 48))
    found = check_json(as_ndjson(story))
    assert found["coverage"]["cultures"] == {"results": 2, "only_once_resulted": 1, "median_delay_hours": 48}
    assert any("culture orders" in step for step in found["next_steps"])


def test_outside_text_stays_text():
    system, code = 'urn:x"]\n[names]\n', 'a"\\\n\x1b[2J\u202e\U0001f600'
    story = with_local_lactate(Story(), system, code, "Lactate\r\n[/b]\x1b\x7f\x85\u2028")
    text = run("check", as_ndjson(story)).out + Path("draft.toml").read_bytes().decode()
    assert text.replace("\n", "").isprintable()
    overlay = read_overlay("draft.toml")
    assert (overlay.codes, overlay.names) == ({system: {"lactate": [code]}}, {})


def test_no_identifier_and_no_rare_free_text():
    stories = [Story(id=f"mrn-77{number}").well().give("VNCMYCN IVPB", -2) for number in range(6)]
    device = {"coding": [{"system": LOCAL, "code": "D", "display": "O2 device"}]}
    for story in stories:
        for text in ("Endotracheal tube", *[f"Ask Quimby about {story.id}"] * 9):
            story.add("Observation", code=device, valueString=text, effectiveDateTime=when(-1))
    stories[0].give("VNCMYCN for Mrs Quimby", -2)
    with_local_lactate(stories[1], display=None).last["code"]["text"] = "Lactate Quimby"
    source = as_ndjson(*stories)
    text = run("check", source).out + json.dumps(check_json(source)) + Path("draft.toml").read_text()
    assert "Quimby" not in text
    assert "mrn-77" not in text
    assert read_overlay("draft.toml").names == {"vancomycin": ["VNCMYCN IVPB"]}


def test_a_row_without_a_code_needs_one_and_not_a_draft():
    story = Story().observe("", 2.1, "mmol/L")
    story.last["code"] = {"text": "Lactate"}
    found = check_json(as_ndjson(story))
    assert found["draft"] is None
    assert any("code and system on the rows for lactate" in step for step in found["next_steps"])


def test_a_patient_with_nothing_charted():
    found = check_json(as_ndjson(Story(admitted=None)))
    assert (found["patients"], found["coverage"]["stays"]) == (1, 0)
    assert "there is no stay" in run("check", "site.ndjson").out


def test_physionet_records_get_coverage_only():
    for number in range(5):
        Path(f"p{number}.psv").write_text("HR|Lactate|Age|ICULOS\n80|NaN|60|1\n84|NaN|60|2\n")
    found = check_json(".", "--patients", 3)
    assert (found["patients"], found["draft"], found["unrecognised"]) == (3, None, [])
    concepts = by_name(found["coverage"]["concepts"], "concept")
    assert (concepts["heart_rate"]["values"], concepts["lactate"]["values"]) == (6, 0)
    assert by_name(found["coverage"]["scores"])["state"]["why_not"] == "the source has no drugs or cultures"


def test_times_without_a_zone_are_read_in_the_sites(monkeypatch):
    monkeypatch.setenv("SEPSIS_CDS_TIMEZONE", "UTC")
    story = Story(admitted=-200)
    story.add("Observation", code=coded("600-7"), effectiveDateTime=when(-60)[:19], issued=when(-12)[:19])
    for hour in (-6, -4, -2):
        with_local_lactate(story).last["effectiveDateTime"] = when(hour)[:19]
    found = check_json(as_ndjson(story))
    assert found["coverage"]["cultures"] == {"results": 1, "only_once_resulted": 1, "median_delay_hours": 48}
    assert found["unrecognised"][0]["evidence"].endswith("every 2 h")
