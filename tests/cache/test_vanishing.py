"""Data that vanishes is a doubt, never a recovery. A retraction is still a retraction."""

import pytest

from tests.cache.ward import Ward
from tests.support.service import EHR
from tests.support.story import Story, bundle, when

VANISHED = "data that the EHR sent earlier is now missing"


@pytest.mark.parametrize("profile", ["hapi", "epic"])
@pytest.mark.parametrize("kind", ["Observation", "MedicationAdministration"])
def test_an_empty_answer_is_a_doubt_until_the_data_is_back(kind, profile):
    ward = Ward(Story().in_shock(), fhir_profile=profile)
    ward.server.emptied = {kind}
    assert ward.service.headlines(fhirServer=EHR)[0][0] == "critical"
    for hours in (None, None, 0.6):
        bed = ward.poll(hours)
        assert (bed["state"], bed["cannot_assess"], ward.endings()) == ("septic-shock", [VANISHED], [None])
    assert ward.service.get("/v1/patients/p/assessment")["state"] == "septic-shock"
    ward.server.emptied = set()
    assert (ward.poll()["cannot_assess"], ward.endings()) == ([], [None])


@pytest.mark.parametrize("kind", ["ServiceRequest", "Encounter"])
def test_the_only_one_of_its_kind_is_read_by_its_id_before_it_counts_as_deleted(kind):
    ward = Ward(Story().in_shock())
    ward.server.emptied = {kind}
    assert [(ward.poll(hours)["state"], ward.endings()) for hours in (None, 0.6)] == [("septic-shock", [None])] * 2


def test_a_well_patient_whose_latest_hours_vanish_cannot_be_assessed():
    ward = Ward(Story(-100).vitals(every=0.5).measure(-5, creatinine=1))
    ward.delete(lambda resource: resource.get("effectiveDateTime", "") > when(-2.2))
    assert ward.poll()["state"] == "cannot-assess"


@pytest.mark.parametrize(
    "retracted",
    [
        lambda resource: resource.get("valueQuantity", {}).get("value") == 4.6,
        lambda resource: resource.get("status") == "in-progress" and "dosage" in resource,
    ],
    ids=["the lactate", "the infusion"],
)
def test_one_deletion_still_withdraws_the_alert(retracted):
    ward = Ward(Story().in_shock())
    bed = ward.delete(retracted).poll()
    assert (bed["state"], bed["cannot_assess"], ward.endings()[0]) == ("sepsis", [], "withdrawn")


def test_new_ids_for_the_same_data_are_no_loss():
    ward = Ward(Story().in_shock())
    for resource in ward.story.resources[2:]:
        resource["id"] += "-again"
    assert (ward.update().poll()["cannot_assess"], ward.poll(0.6)["cannot_assess"]) == ([], [])


def test_the_data_of_an_earlier_admission_has_not_vanished():
    ward = Ward(Story().well())
    ward.story.resources[1] |= {"status": "finished", "period": {"start": when(-24), "end": when(1)}}
    ward.story.add("Encounter", status="in-progress", period={"start": when(400)}, **{"class": {"code": "IMP"}})
    ward.story.vitals(400, 410)
    assert ward.update().poll(410)["cannot_assess"] == []


def test_a_prefetch_with_no_doses_does_not_hide_a_polled_patients_shock():
    ward = Ward(Story().in_shock())
    others = [it for it in ward.story.resources if it["resourceType"] != "MedicationAdministration"]
    ((indicator, summary),) = ward.service.headlines(fhirServer=EHR, prefetch={"all": bundle(others)})
    assert (indicator, summary.startswith("Septic shock")) == ("critical", True)
