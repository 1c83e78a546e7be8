"""A server's warning is judged by what it withholds."""

import json

import pytest

from tests.support.command import run
from tests.support.service import EHR, Service
from tests.support.story import bundle, when
from tests.support.vendor_servers import Epic, outcome, state_and_doubt
from tests.support.vendor_shapes import patients

WELL = patients()["well"]


def not_authorised(*apis, code="59204"):
    note = outcome(code, kind="suppressed")
    diagnostics = " ".join(
        f"Client not authorized for {api}. Search results of this type have not been included." for api in apis
    )
    note["issue"][0]["diagnostics"] = diagnostics
    return note


class WarningEpic(Epic):
    """Puts the same warnings on every page, as the sandbox does."""

    def __init__(self, *notes):
        super().__init__([WELL])
        self.notes = notes

    def search(self, kind, query):
        page = super().search(kind, query)
        page["entry"] += [{"resource": note, "search": {"mode": "outcome"}} for note in self.notes]
        return page


@pytest.mark.parametrize(
    ("note", "cause"),
    [
        (not_authorised("Observation - SmartData Elements"), None),
        (not_authorised("Observation - Outside Record Results", "Observation - Genomics"), None),
        (not_authorised("Condition - Health Concerns", code=None), None),
        (not_authorised("DocumentReference - Document Information"), None),
        (outcome("59100", "information"), None),
        (not_authorised("Observation - Labs"), "withheld"),
        (not_authorised("Observation - SmartData Elements", "Observation - Vitals"), "withheld"),
        (not_authorised("Observation - Some New Part"), "withheld"),
        (not_authorised("MedicationAdministration"), "withheld"),
        (outcome("59133", "information"), "withheld"),
        (outcome("4134", "information", "informational"), "breaks the glass"),
        (outcome("4131", "fatal"), "breaks the glass"),
    ],
)
def test_a_warning_in_a_bundle(note, cause):
    found = Service().request("POST", "/v1/assessments", json=bundle([*WELL, note])).json()
    expected = ("cannot-assess", [True], ["withheld"]) if cause else ("no-sepsis", [], [])
    reasons = [doubt["reason"] for doubt in found["doubts"]]
    assert (found["state"], [cause in text for text in found["cannot_assess"]], reasons) == expected


@pytest.mark.parametrize("profile", ["epic", None])
def test_the_sandboxs_routine_warnings_disturb_nobody(profile):
    service = WarningEpic(not_authorised("Observation - SmartData Elements"), outcome("4119")).service(profile)
    assert (state_and_doubt(service), service.headlines("well", fhirServer=EHR)) == (("no-sepsis", False), [])


@pytest.mark.parametrize(
    ("rule", "note", "expected"),
    [
        ("harmless = [59204]", outcome("59204", kind="suppressed"), "no-sepsis"),
        ('unneeded = ["Wounds"]', not_authorised("Observation - Wounds"), "no-sepsis"),
        ('withheld = ["4119"]', outcome("4119"), "cannot-assess"),
        ('withheld = ["SmartData"]', not_authorised("Observation - SmartData Elements"), "cannot-assess"),
    ],
)
def test_a_sites_profile_overrules_the_shipped_ones(tmp_path, rule, note, expected):
    (tmp_path / "ours.toml").write_text(f'extends = "epic"\n[outcomes]\n{rule}')
    ehr = WarningEpic(note)
    assert (
        state_and_doubt(ehr.service(str(tmp_path / "ours.toml")))[0]
        == expected
        != state_and_doubt(ehr.service("epic"))[0]
    )


def test_check_prints_each_warnings_code_and_text(tmp_path):
    notes = [not_authorised("Observation - Labs"), not_authorised("Observation - SmartData Elements")]
    (tmp_path / "a.json").write_text(json.dumps(bundle([*WELL, *notes])))
    printed = run("check", tmp_path / "a.json", "--out", tmp_path / "draft.toml").out
    assert "59204 (leaves a gap): Client not authorized for Observation - Labs." in printed
    assert "59204 (harmless): Client not authorized for Observation - SmartData" in printed
    assert "withheld" in run("assess", tmp_path / "a.json", "--at", when(0)).out
