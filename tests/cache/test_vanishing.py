"""Data that vanishes is a doubt, never a recovery. A retraction is still a retraction."""

import pytest

from tests.support.polled_patient import PolledPatient
from tests.support.service import EHR
from tests.support.story import Story, bundle, when

VANISHED = "data that the EHR sent earlier is now missing"


@pytest.mark.parametrize("profile", ["hapi", "epic"])
@pytest.mark.parametrize("kind", ["Observation", "MedicationAdministration"])
def test_an_empty_answer_is_a_doubt_until_the_data_is_back(kind, profile):
    polled = PolledPatient(Story().in_shock(), fhir_profile=profile)
    polled.server.emptied = {kind}
    assert polled.service.headlines(fhirServer=EHR)[0][0] == "critical"
    for hours in (None, None, 0.6):
        bed = polled.poll(hours)
        assert (bed["state"], bed["cannot_assess"], polled.alert_endings()) == ("septic-shock", [VANISHED], [None])
    assert polled.service.get("/v1/patients/p/assessment")["state"] == "septic-shock"
    polled.server.emptied = set()
    assert (polled.poll()["cannot_assess"], polled.alert_endings()) == ([], [None])


@pytest.mark.parametrize("kind", ["ServiceRequest", "Encounter"])
def test_the_only_one_of_its_kind_is_read_by_its_id_before_it_counts_as_deleted(kind):
    polled = PolledPatient(Story().in_shock())
    polled.server.emptied = {kind}
    assert [(polled.poll(hours)["state"], polled.alert_endings()) for hours in (None, 0.6)] == [
        ("septic-shock", [None])
    ] * 2


def test_a_well_patient_whose_latest_hours_vanish_cannot_be_assessed():
    polled = PolledPatient(Story(-100).vitals(every=0.5).measure(-5, creatinine=1))
    polled.delete(lambda resource: resource.get("effectiveDateTime", "") > when(-2.2))
    assert polled.poll()["state"] == "cannot-assess"


@pytest.mark.parametrize(
    "retracted",
    [
        lambda resource: resource.get("valueQuantity", {}).get("value") == 4.6,
        lambda resource: resource.get("status") == "in-progress" and "dosage" in resource,
    ],
    ids=["the lactate", "the infusion"],
)
def test_one_deletion_still_withdraws_the_alert(retracted):
    polled = PolledPatient(Story().in_shock())
    bed = polled.delete(retracted).poll()
    assert (bed["state"], bed["cannot_assess"], polled.alert_endings()[0]) == ("sepsis", [], "withdrawn")


def test_new_ids_for_the_same_data_are_no_loss():
    polled = PolledPatient(Story().in_shock())
    for resource in polled.story.resources[2:]:
        resource["id"] += "-again"
    assert (polled.publish().poll()["cannot_assess"], polled.poll(0.6)["cannot_assess"]) == ([], [])


def test_the_data_of_an_earlier_admission_has_not_vanished():
    polled = PolledPatient(Story().well())
    polled.story.resources[1] |= {"status": "finished", "period": {"start": when(-24), "end": when(1)}}
    polled.story.add("Encounter", status="in-progress", period={"start": when(400)}, **{"class": {"code": "IMP"}})
    polled.story.vitals(400, 410)
    assert polled.publish().poll(410)["cannot_assess"] == []


def test_a_prefetch_with_no_doses_does_not_hide_a_polled_patients_shock():
    polled = PolledPatient(Story().in_shock())
    others = [it for it in polled.story.resources if it["resourceType"] != "MedicationAdministration"]
    ((indicator, summary),) = polled.service.headlines(fhirServer=EHR, prefetch={"all": bundle(others)})
    assert (indicator, summary.startswith("Septic shock")) == ("critical", True)
