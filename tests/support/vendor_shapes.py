"""A Story's resources as each vendor's EHR would write them. Every id, OID and local code here is made up."""

import copy
import re
from datetime import datetime, timedelta, timezone

from app.terminology.catalog import MEASUREMENTS
from app.terminology.lookup import LOINC, RXNORM, SNOMED
from tests.support.service import EHR
from tests.support.story import Story, coded, period, quantity

CATEGORY = "http://terminology.hl7.org/CodeSystem/observation-category"
EPIC = "urn:oid:1.2.840.114350.1.13.9999.1.7.2"
EPIC_CATEGORY = "http://open.epic.com/FHIR/StructureDefinition/observation-category"
ORACLE = "https://fhir.cerner.com/00000000-0000-4000-8000-000000000000/codeSet"
CONCEPT = {code: name for name, concept in MEASUREMENTS.items() for code in (*concept.loinc, *concept.loinc_unsited)}
VITAL_SIGNS = {"heart_rate", "respiratory_rate", "temperature", "spo2", "sbp", "dbp", "weight"}
DEVICES = {"1258985005": "Non-Surgical Airway", "392247006": "Arterial Line 01/01/27 Left Radial"}
BAG_UG_PER_ML = 16  # 4 mg in 250 mL


def patients():
    """Return four patients' resources by id. Each score depends on something that vendors write differently."""
    shock = Story(id="shock").septic().measure(-20, weight=80).measure(-2, lactate=4.6).infuse(rate=0.2).ventilate()
    shock.measure(-3, fio2=60).measure(-2.5, pao2=66).measure(-6, gcs=9).order("Meropenem", -4)
    sepsis = Story(id="sepsis").septic().measure(-3, fio2=40, oxygen_flow=6).measure(-2.5, pao2=100)
    sepsis.measure(-6, gcs=13, platelets=90).measure(-3, glucose=140).ventilate(-23, -21)
    sepsis.add("Specimen", type={"text": "Venous blood"}, collection={"collectedPeriod": period(-2, -2)})
    sepsis.observe("11556-8", 35, "mm[Hg]", -2, specimen={"reference": f"Specimen/{sepsis.last['id']}"})
    child = Story(id="child", years=4).vitals(heart_rate=150, spo2=92, sbp=70, dbp=35, map=42).infection(-4)
    child.measure(-20, weight=16).measure(-1, fio2=80).measure(-2, lactate=6).infuse(rate=0.1).ventilate()
    child.add("Procedure", status="in-progress", code=coded("392247006", SNOMED), performedPeriod=period(-10))
    return {story.id: story.resources for story in (shock, sepsis, Story(id="well").well(), child)}


def concept_of(observation):
    return CONCEPT.get(observation["code"]["coding"][0]["code"])


def category_of(observation):
    concept = concept_of(observation)
    return "vital-signs" if concept in VITAL_SIGNS else "laboratory" if MEASUREMENTS[concept].laboratory else "survey"


def of_type(resources, *types):
    return [resource for resource in resources if resource["resourceType"] in types]


def hapi(resources):
    """Return the resources with the standard categories."""
    resources = copy.deepcopy(resources)
    for resource in of_type(resources, "Observation"):
        resource["category"] = [coded(category_of(resource), CATEGORY)]
    return resources


def epic(resources):
    """Use flowsheet codes, panels, Fahrenheit, absolute references, long ids, Medications by reference, and LDAs."""
    resources = _with_components(hapi(resources), "sbp", ["sbp", "dbp"], panel="55284-4")
    medications = {}
    for resource in resources:
        resource_type = resource["resourceType"]
        if resource_type == "Patient":
            resource["identifier"] = [{"system": f"{EPIC}.698084", "value": "E1"}]
        elif resource_type == "Encounter":
            resource["class"] = {"system": f"{EPIC}.696784.13260", "code": "1", "display": "Inpatient"}
        elif resource_type == "Observation":
            _as_flowsheet_row(resource)
        elif resource_type == "Procedure":
            _as_lda(resource)
        elif resource_type.startswith("Medication"):
            drug = resource.pop("medicationCodeableConcept")
            name = drug.get("text", "NORepinephrine (LEVOPHED) infusion")
            id = "e" + re.sub(r"\W", "", name)
            medications[id] = {"resourceType": "Medication", "id": id, "code": {"text": name}}
            resource["medicationReference"] = {"reference": f"{EHR}/Medication/{id}"}
            if rate := resource.get("dosage", {}).get("rateQuantity"):
                resource["dosage"] = {
                    "dose": {"value": rate["value"], "unit": "mcg/kg/min"},
                    "rateQuantity": _pump_rate(resource, 70),
                }
        if resource_type != "Patient":
            resource["subject"]["reference"] = f"{EHR}/{resource['subject']['reference']}"
        if resource_type not in ("Patient", "Encounter", "Specimen"):
            resource["id"] = "e" + "X" * 80 + resource["id"]
    return [*resources, *medications.values()]


def _as_flowsheet_row(observation):
    codings = observation["code"]["coding"]
    loinc = codings[0]["code"]
    if loinc == "8310-5":
        observation["valueQuantity"] = quantity(round(observation["valueQuantity"]["value"] * 1.8 + 32, 2), "[degF]")
    if loinc == "55284-4":
        codings.append({"system": "urn:oid:1.2.246.537.6.96", "code": "8480-6"})
    if observation["category"][0]["coding"][0]["code"] == "vital-signs":
        codings.insert(0, {"system": LOINC, "code": "8716-3"})
    codings.insert(0, {"system": f"{EPIC}.707679", "code": loinc.replace("-", "")})


def _as_lda(procedure):
    """Turn a Procedure into one of Epic's lines, drains and airways."""
    name = DEVICES[procedure["code"]["coding"][0]["code"]]
    tube = [{"code": {"text": "Airway Device"}, "valueString": "ETT - cuffed"}] if "Airway" in name else []
    procedure |= {
        "resourceType": "Observation",
        "status": "final",
        "category": [coded("LDA", EPIC_CATEGORY), coded("LDA-property", EPIC_CATEGORY)],
        "code": coded("3040102", f"{EPIC}.707679") | {"text": name},
        "effectivePeriod": procedure.pop("performedPeriod"),
        "component": [{"code": {"text": "Inserted by"}, "valueString": "Anesthesia"}, *tube],
    }


def oracle(resources):
    """Put local codes first and FiO2 and flow inside SpO2; use local times, and contained mixtures that run in mL/h."""
    resources = _with_components(hapi(resources), "sbp", ["sbp", "dbp"], panel="85354-9")
    resources = _with_components(resources, "spo2", ["fio2", "oxygen_flow"])
    weights = (resource for resource in of_type(resources, "Observation") if concept_of(resource) == "weight")
    weight = next((resource["valueQuantity"]["value"] for resource in weights), None)
    for resource in resources:
        resource_type = resource["resourceType"]
        resource["meta"] = {"versionId": "1"}
        if resource_type == "Observation":
            if concept_of(resource) == "glucose":
                absent = {"url": "http://hl7.org/fhir/StructureDefinition/data-absent-reason", "valueCode": "unknown"}
                resource["category"] = [{"extension": [absent]}]
            local = resource["code"]["coding"][0]["code"].replace("-", "")
            resource["code"]["coding"].insert(0, {"system": f"{ORACLE}/72", "code": local, "userSelected": True})
            central = datetime.fromisoformat(resource["effectiveDateTime"]).astimezone(timezone(timedelta(hours=-6)))
            resource["effectiveDateTime"] = central.isoformat(timespec="milliseconds")
        elif resource_type == "MedicationAdministration" and "dosage" in resource:
            del resource["medicationCodeableConcept"]
            resource |= {"contained": [MIXTURE], "medicationReference": {"reference": "#1972"}}
            resource["dosage"] = {
                "route": coded("47625008", SNOMED),
                "dose": millilitres(250),
                "rateQuantity": _pump_rate(resource, weight),
            }
    return resources


def millilitres(value):
    return {"value": value, "unit": "milliliter (iso1000)", "code": "mL"}


MIXTURE = {
    "resourceType": "Medication",
    "id": "1972",
    "code": {"text": "Sodium Chloride 0.9% + norepinephrine"},
    "ingredient": [
        {
            "itemCodeableConcept": {"text": "Sodium Chloride 0.9%"},
            "strength": {"numerator": millilitres(250), "denominator": millilitres(250)},
        },
        {
            "itemCodeableConcept": {
                "coding": [{"system": RXNORM, "code": "0", "display": "Norepinephrine 1 MG/ML Injectable Solution"}]
            },
            "strength": {"numerator": quantity(4, "mg"), "denominator": millilitres(250)},
        },
    ],
}


def _pump_rate(dose, weight):
    value = dose["dosage"]["rateQuantity"]["value"] * weight * 60 / BAG_UG_PER_ML
    return {"value": value, "unit": "milliliter per hour", "code": "mL/h"}


def _with_components(resources, host, parts, panel=None):
    """Turn the parts into components of the host that was charted at the same time, or of a panel in its place."""
    observations = [(observation, concept_of(observation)) for observation in of_type(resources, "Observation")]
    hosts = {observation["effectiveDateTime"]: observation for observation, concept in observations if concept == host}
    for observation, concept in observations:
        if concept in parts and (parent := hosts.get(observation["effectiveDateTime"])):
            parent.setdefault("component", []).append(
                {"code": observation["code"], "valueQuantity": observation.pop("valueQuantity")}
            )
            if observation is parent:
                observation["code"] = coded(panel)
            else:
                resources.remove(observation)
    return resources


SHAPES = {"hapi": hapi, "epic": epic, "oracle": oracle}
