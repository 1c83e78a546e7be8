"""A site's own EHR profile: how it is read, and what it changes."""

import pytest

from app.errors import ConfigurationError
from app.sources.fhir.profiles import profile_named
from tests.support.service import EHR
from tests.support.story import Story, coded
from tests.support.vendor_servers import Epic, state_and_doubt
from tests.support.vendor_shapes import patients

PATIENTS = patients()


def test_cards_keep_to_epics_rules_and_order_from_the_sites_preference_list(tmp_path):
    (tmp_path / "ours.toml").write_text('extends = "epic"\n[orders]\ncodes = { lactate = "LAB95" }\n')
    story = Story().vitals().infection(-4).measure(-4, creatinine=2.4).infuse()
    orders = {}
    for profiles in ({}, {EHR: str(tmp_path / "ours.toml")}):
        (card,) = Epic([story.resources]).service(fhir_profiles=profiles).hook(fhirServer=EHR).json()["cards"]
        topic = card["source"]["topic"]["code"]
        assert (card["selectionBehavior"], topic.isalnum(), len(topic) <= 100) == ("any", True, True)
        ((action,),) = (it["actions"] for it in card["suggestions"])
        assert action["description"] == "Order lactate"
        orders[bool(profiles)] = action["resource"]
    assert (orders[False]["code"]["coding"], "category" in orders[False]) == (coded("32693-4")["coding"], False)
    assert orders[True]["code"]["coding"] == [
        {"system": "urn:com.epic.cdshooks.action.code.system.preference-list-item", "code": "LAB95"}
    ]
    assert orders[True]["category"][0]["coding"][0]["code"] == "inpatient"


def test_a_site_may_say_that_it_has_no_lines_and_airways(tmp_path):
    (tmp_path / "ours.toml").write_bytes(b'\xef\xbb\xbfextends = "epic"\r\n[observations]\r\ndevices = []\r\n')
    ehr = Epic([PATIENTS["well"]])
    assert state_and_doubt(ehr.service(str(tmp_path / "ours.toml"))) == ("no-sepsis", False)
    assert (len(ehr.requests) > 5, [it for it in ehr.requests if "LDA" in str(it.url)]) == (True, [])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("pagesize = 1", "unknown field `pagesize`"),
        ('extends = "meditech"', "no profile is named 'meditech'"),
        ('fall_back_to = ["x"]', "no profile is named 'x'"),
        ('[orders]\ncodes = { lactate = "1" }', "codes need a system"),
        ('[observations]\nbedside = [{ codes = true, but = ["pulse"] }]', "unknown concepts: pulse"),
        ("batch = yes", "line 1"),
    ],
)
def test_a_wrong_profile_is_named(tmp_path, text, cause):
    (tmp_path / "ours.toml").write_text(text)
    with pytest.raises(ConfigurationError, match=cause):
        profile_named(str(tmp_path / "ours.toml"))


def test_a_profile_may_call_its_fingerprints_signs(tmp_path):
    (tmp_path / "ours.toml").write_text('extends = "epic"\nsigns = ["urn:ours"]')
    assert profile_named(str(tmp_path / "ours.toml")).fingerprints == ("urn:ours",)


def test_a_profile_as_people_type_it(tmp_path):
    (tmp_path / "ours.toml").write_text('extends = "Epic"\npage_size = "200"')
    assert profile_named(str(tmp_path / "ours.toml")).page_size == 200
