"""FHIR as hospitals really send it: each trap from a public bug report, with its relatives."""

import json
from zoneinfo import ZoneInfo

import pytest

from app.assessment.assess import assess
from app.assessment.batch import AssessmentConfig
from app.chart.stays import all_stays
from app.sources.fhir import resources as fhir
from app.sources.fhir.read.decoding import decode
from app.sources.fhir.read.findings import ReadOutcome
from app.sources.fhir.read.reader import read_and_account, read_chart
from app.sources.fhir.read.record import Records
from app.terminology.concepts import ATC, LOINC, RXNORM, SNOMED
from app.terminology.lookup import Terminology
from tests.support.story import TERMINOLOGY, Story, bundle, chart_of, coded, period, quantity, seconds, when

GERMAN_ATC = "http://fhir.de/CodeSystem/bfarm/atc"


def patient():
    return Story(-12).vitals(every=4)


def infected():
    return patient().culture(-5).give("Ceftriaxone", -4)


def named(code, system, display):
    return {"coding": [{"system": system, "code": code, "display": display}]}


def records_of(resources):
    records = Records()
    records.add(decode(json.dumps(bundle(resources)).encode()))
    return records


def hours(time):
    return (time - seconds(0)) / 3600


def periods(story, concept):
    return [(hours(it.start), hours(it.end)) for it in story.chart().treatments if it.concept == concept]


def answer(story, code, value, at=-2):
    return story.observe(code, 0, "", at, valueQuantity=None, valueCodeableConcept=value)


def procedure(story, code, at):
    return story.add("Procedure", status="completed", code=code, performedDateTime=when(at))


# Drugs


@pytest.mark.parametrize(
    "drug",
    [
        coded("1659131", RXNORM),
        named("J01DD04", ATC, "Ceftriaxon"),
        coded("J01DH02", GERMAN_ATC),
        named("4711", "urn:formulary", "Meropenem 1 g"),
        {"text": "polymyxin B 1,000,000 units in sodium chloride 0.9 % 500 mL IVPB"},
        {"text": "cefTRIAXone 1 g in lidocaine 1% IM injection"},
    ],
)
def test_an_antibiotic_however_it_is_named(drug):
    story = patient().culture(-5).measure(-4, platelets=40).give("", -4, medicationCodeableConcept=drug)
    assert story.assess().state == "sepsis"


@pytest.mark.parametrize(
    ("drug", "dosage"),
    [
        (named("C01CA03", GERMAN_ATC, "Norepinephrin"), {"rateQuantity": quantity(0.2, "ug/kg/min")}),
        ({"text": "Noradrenaline"}, {"rateQuantity": quantity(6, "mL/h")}),
        ({"text": "Terlipressin"}, {"dose": quantity(1, "mg")}),
    ],
)
def test_a_vasopressor_however_it_is_named(drug, dosage):
    story = infected().measure(-3, lactate=5, platelets=40).give("", -2, medicationCodeableConcept=drug, dosage=dosage)
    assert story.assess().state == "septic-shock"


@pytest.mark.parametrize(
    ("drug", "route", "expected", "state"),
    [
        ("vancomycin 125 mg", named("127490009", SNOMED, "Gastrostomy route"), "enteral", "no-sepsis"),
        ("vancomycin 125 mg", coded("127492001", SNOMED), "enteral", "no-sepsis"),
        ("levofloxacin 500 mg", {"text": "per os"}, "enteral", "sepsis"),
        ("levofloxacin", {"text": "left eye"}, "local", "no-sepsis"),
    ],
)
def test_routes(drug, route, expected, state):
    story = patient().culture(-5).measure(-4, platelets=40).give(drug, -4, dosage={"route": route})
    assert (story.chart().antibiotics[0].route, story.assess().state) == (expected, state)


@pytest.mark.parametrize("dosage", [{"dose": quantity(0, "mg")}, {"dose": quantity(0, "ug/kg/min")}])
def test_a_dose_of_nothing_stops_an_infusion(dosage):
    story = Story().infuse(start=-6).give("norepinephrine", -2, dosage=dosage)
    assert periods(story, "norepinephrine") == [(-6, -2)]


def test_a_dose_of_nothing_is_no_antibiotic():
    assert Story().give("Meropenem", -2, dosage={"dose": quantity(0, "mg")}).chart().antibiotics == []


@pytest.mark.parametrize(
    ("fields", "counts"),
    [
        ({"category": [coded("community")]}, False),
        ({"category": [coded("discharge")]}, False),
        ({"reportedBoolean": True}, False),
        ({"reportedReference": {"reference": "Patient/p"}}, False),
        ({"category": [coded("inpatient")], "reportedBoolean": True}, True),
        ({"category": [coded("outpatient")]}, True),  # FHIR's name for emergency care too
    ],
)
def test_a_home_medicine_suspects_no_infection(fields, counts):
    state = patient().culture(-5).order("Doxycycline", -4, **fields).assess().state
    assert state == ("suspected-infection" if counts else "no-sepsis")


@pytest.mark.parametrize(("began", "refers"), [(-480, False), (-30, False), (-30, True)])
def test_a_clinics_care_is_history_though_the_visit_was_never_closed(began, refers):
    clinic = {"class": {"code": "AMB"}, "hospitalization": {"dischargeDisposition": {"text": "Home"}}}
    story = patient().add("Encounter", id="clinic", status="in-progress", period=period(began), **clinic)
    story.culture(began, "Urine culture").order("Ciprofloxacin", began)
    for resource in story.resources[-2:] if refers else ():
        resource["encounter"] = {"reference": "Encounter/clinic"}
    assessment = story.assess()
    assert (assessment.state, assessment.admitted_at.timestamp()) == ("no-sepsis", seconds(-12))


def test_day_surgery_that_led_to_intensive_care_is_an_admission():
    story = Story(None).add("Encounter", id="day", period=period(-30), **{"class": {"code": "AMB"}})
    story.add("Encounter", period=period(-20), partOf={"reference": "Encounter/day"}, **{"class": {"code": "ACUTE"}})
    assert [hours(stay.admitted) for stay in all_stays(story.chart())] == [-30]


@pytest.mark.parametrize(
    ("fields", "expected"),
    [({}, [False]), ({"category": coded("discharge")}, []), ({"status": "cancelled"}, [])],
)
def test_an_emergency_dispense_is_an_order_and_not_a_dose(fields, expected):
    story = Story(None).add("Encounter", id="ed", period=period(-5), **{"class": {"code": "EMER"}})
    dispense = {"medicationCodeableConcept": {"text": "Cefepime"}, "whenHandedOver": when(-4), "status": "completed"}
    story.add("MedicationDispense", context={"reference": "Encounter/ed"}, **dispense | fields)
    assert [it.given for it in story.chart().antibiotics] == expected


@pytest.mark.parametrize(
    ("reason", "purpose"),
    [
        ("gastroparesis (prokinetic)", "prophylaxis"),
        ("surgical prophylaxis", "prophylaxis"),
        ("pneumonia", "treatment"),
    ],
)
def test_a_dose_has_its_orders_purpose_though_it_does_not_refer_to_it(reason, purpose):
    story = Story().order("Erythromycin", -9, reasonCode=[{"text": reason}]).give("Erythromycin", -8)
    assert [it.reason for it in story.chart().antibiotics] == [purpose, purpose]


def test_a_reason_may_be_a_condition():
    story = Story().add("Condition", id="c", code={"text": "Pyelonephritis"})
    story.order("Ceftriaxone", -3, status="stopped", reasonReference=[{"reference": "Condition/c"}])
    assert [(it.reason, it.indication, it.stopped) for it in story.chart().antibiotics] == [
        ("treatment", "Pyelonephritis", True)
    ]


# Cultures


@pytest.mark.parametrize(
    ("kind", "fields", "collected"),
    [
        ("DiagnosticReport", {"code": coded("600-7"), "effectiveDateTime": when(-5)}, True),
        ("DiagnosticReport", {"code": {"text": "Culture, blood"}, "effectivePeriod": period(-5)}, True),
        ("DiagnosticReport", {"code": coded("600-7"), "issued": when(-5)}, True),
        ("Observation", {"code": coded("600-7"), "issued": when(-5)}, True),
        (
            "Observation",
            {"code": {"text": "Blood culture"}, "category": [coded("laboratory")], "issued": when(-5)},
            True,
        ),
        ("Specimen", {"type": {"text": "Blood culture"}, "receivedTime": when(-5)}, True),
        ("ServiceRequest", {"code": coded("600-7"), "authoredOn": when(-5), "status": "active"}, False),
    ],
)
def test_a_culture_in_any_resource(kind, fields, collected):
    story = patient().give("Ceftriaxone", -4).measure(-3, lactate=5).infuse().add(kind, **fields)
    assert [(hours(it.time), it.kind, it.collected) for it in story.chart().cultures] == [
        (-5, "blood_culture", collected)
    ]
    assert story.assess().state == "septic-shock"


@pytest.mark.parametrize("name", ["Urinalysis with reflex to culture", "UA, culture if indicated"])
def test_a_culture_that_may_follow_is_none_yet(name):
    assert patient().give("Ceftriaxone", -4).culture(-5, name).assess().state == "no-sepsis"


# Results


@pytest.mark.parametrize(
    ("code", "value", "unit", "concept", "expected"),
    [
        ("30241-4", 45, "mg/dL", "lactate", 5),
        ("19255-9", 70, "mm[Hg]", "pao2", 70),
        ("777-3", 40, "Thousand/uL", "platelets", 40),
        ("777-3", 40, "10*3/mm3", "platelets", 40),
    ],
)
def test_other_codes_and_units(code, value, unit, concept, expected):
    assert Story().observe(code, value, unit).value(concept) == pytest.approx(expected, abs=0.01)


def test_a_unit_whose_code_and_words_disagree_is_not_guessed():
    story = Story().observe("2524-7", 0, "", valueQuantity={"value": 9, "code": "mg/dL", "unit": "mmol/L"})
    assert (story.value("lactate"), story.assess().set_aside) == (None, {"Lactate: unknown unit": 1})


@pytest.mark.parametrize(
    ("code", "low", "high", "concept", "expected"),
    [("2524-7", 4, 6, "lactate", 6), ("2524-7", 15, None, "lactate", 15), ("777-3", 40, 60, "platelets", 40)],
)
def test_a_range_is_read_at_its_worse_end(code, low, high, concept, expected):
    unit = "mmol/L" if concept == "lactate" else "10*3/uL"
    limits = {"low": quantity(low, unit), "high": high and quantity(high, unit)}
    assert Story().observe(code, 0, "", valueQuantity=None, valueRange=limits).value(concept) == expected


@pytest.mark.parametrize("with_words", [True, False])
def test_the_coma_scale_as_answers(with_words):
    story = Story()
    for code, value, words in (
        ("9267-6", "LA6554-5", "Eye opening to pain"),
        ("9270-0", "LA6558-6", "Incomprehensible sounds"),
        ("9268-4", "LA6565-1", "Withdrawl from pain"),
    ):
        answer(story, code, named(value, LOINC, words) if with_words else coded(value))
    assert story.assess().sofa.cns == 3


def test_responds_to_pain_scores_3_in_news2():
    before = patient().measure(-0.5, heart_rate=72).assess().scores["news2"]
    story = answer(patient().measure(-0.5, heart_rate=72), "67775-7", {"text": "Responds to pain"}, at=-0.5)
    assert story.assess().scores["news2"] == before + 3


@pytest.mark.parametrize("order", [1, -1])
def test_a_pulmonary_artery_mean_is_not_the_map(order):
    story = infected().observe("", 20, "mm[Hg]")
    story.last["code"] = {"coding": [{"system": LOINC, "code": code} for code in ("8478-0", "8414-5")[::order]]}
    assert (story.assess().state, story.value("map"), story.assess().doubts) == ("suspected-infection", 87, [])


@pytest.mark.parametrize("where", ["contained", "referred to", "display"])
@pytest.mark.parametrize(
    ("code", "value", "unit", "specimen"),
    [
        ("11556-8", 39, "mm[Hg]", "Venous blood"),
        ("2703-7", 39, "mm[Hg]", "Venous blood"),
        ("2160-0", 28, "mg/dL", "Urine"),
        ("2524-7", 9, "mmol/L", "Cerebrospinal fluid"),
    ],
)
def test_a_result_from_the_wrong_specimen_scores_nothing(code, value, unit, specimen, where):
    story, described = infected(), {"resourceType": "Specimen", "id": "s", "type": {"text": specimen}}
    if where == "contained":
        story.observe(code, value, unit, specimen={"reference": "#s"}, contained=[described])
    elif where == "display":
        story.observe(code, value, unit, specimen={"display": specimen})
    else:
        story.observe(code, value, unit, specimen={"reference": "Specimen/s"}).add(
            "Specimen", id="s", type=described["type"]
        )
    assert story.assess().values.keys() == infected().assess().values.keys()
    assert story.assess().state == "suspected-infection"


def test_oxygen_that_has_been_turned_off_divides_nothing():
    story = infected().measure(-4, fio2=60).measure(-2, oxygen_flow=0).measure(-1, pao2=94)
    assert (story.assess().sofa.respiration, story.assess().state) == (0, "suspected-infection")


@pytest.mark.parametrize(
    ("second", "renal"),
    [({}, 0), ({"bodySite": {"text": "Left nephrostomy"}}, 0), ({"identifier": [{"value": "same"}]}, 3)],
)
def test_two_drains_add_up_and_one_entry_sent_twice_does_not(second, renal):
    story = Story(-30)
    for hour in range(-26, 0):
        story.observe("9187-6", 20, "mL", hour, identifier=second.get("identifier", []))
        story.observe("9187-6", 20, "mL", hour, **second)
    assert story.assess().sofa.renal == renal


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize(
    ("first", "second", "renal"),
    [
        ({}, {"status": "corrected"}, 0),
        ({}, {"status": "amended", "effectiveDateTime": when(-3.1)}, 0),
        ({"status": "preliminary"}, {}, 0),
        ({}, {"status": "entered-in-error"}, None),
        ({"identifier": []}, {"status": "corrected", "identifier": []}, 0),
        ({}, {"status": "corrected", "identifier": [{"value": "another"}]}, 4),
        ({}, {"effectiveDateTime": when(-1)}, 4),  # a series under one order
    ],
)
def test_a_correction_under_a_new_id(first, second, renal, order):
    story, identified = Story(), {"identifier": [{"system": "urn:lab", "value": "7"}]}
    for value, fields in [(5.9, first), (0.9, second)][::order]:
        story.observe("2160-0", value, "mg/dL", -3, **identified | fields)
    assert story.assess().sofa.renal == renal


def test_a_correction_spares_the_rest_of_its_panel():
    accession = {"identifier": [{"value": "7"}]}
    story = Story().observe("2524-7", 5, "mmol/L", **accession)
    assert story.observe("2160-0", 0.9, "mg/dL", status="corrected", **accession).value("lactate") == 5


# Support


@pytest.mark.parametrize(
    ("chart_it", "points"),
    [
        (lambda story: procedure(story, named("52765003", SNOMED, "Intubation"), -7), 4),
        (
            lambda story: procedure(
                procedure(story, coded("112798008", SNOMED), -7), {"text": "Extubation readiness assessment"}, -4
            ),
            4,
        ),
        (lambda story: procedure(procedure(story, coded("112798008", SNOMED), -7), {"text": "Extubation"}, -4), 2),
        (lambda story: story.measure(-3, peep=10, tidal_volume=420), 4),
        (lambda story: procedure(story.measure(-6, peep=5), {"text": "Extubation"}, -4), 2),
        (lambda story: story.measure(-3, peep=0), 2),
    ],
)
def test_what_shows_ventilation(chart_it, points):
    assert chart_it(Story().measure(-2, pao2=70, fio2=80)).assess().sofa.respiration == points


def test_settings_under_a_mask_are_not_a_tube():
    story = answer(Story().measure(-5, peep=6), "oxygen_device", {"text": "BiPAP"}, at=-5)
    answer(story, "oxygen_device", {"text": "Nasal cannula"}, at=-2)
    for resource in story.resources[-2:]:
        resource["code"] = coded("oxygen_device", "urn:sepsis-cds:concept")
    assert (periods(story, "noninvasive_ventilation"), periods(story, "invasive_ventilation")) == ([(-5, -2)], [])


def test_comfort_care_is_a_code_status_until_the_next_and_never_a_nursing_order():
    story = Story().add("ServiceRequest", status="active", code={"text": "Comfort care"}, authoredOn=when(-9))
    story.last["category"] = [{"text": "Nursing"}]
    for at, status in ((-6, "Comfort measures only"), (-2, "Full code")):
        answer(story, "", {"text": status}, at).last["code"] = {"text": "Code status"}
    assert periods(story, "comfort_care") == [(-6, -2)]


# Who, where and when


@pytest.mark.parametrize(
    ("moves", "expected"),
    [
        ([("Ward 5", -250, -10), ("MICU", -10, None)], [(-10, 0, "MICU")]),
        ([("MICU", -250, -200), ("Ward 5", -200, None)], [(-250, -200, "MICU")]),
        ([("MICU", -250, None), ("Ward 5", -200, None), ("SICU", -5, None)], [(-250, -200, "MICU"), (-5, 0, "SICU")]),
        ([("Ward 5", -250, -20), ("MICU 1", -20, -8), ("MICU 2", -8, None)], [(-20, 0, "MICU 2")]),
    ],
)
def test_icu_hours_go_by_the_periods_of_the_locations(moves, expected):
    story = Story(-250)
    story.last["location"] = [{"location": {"display": unit}, "period": period(*span)} for unit, *span in moves]
    stays = all_stays(story.measure(0, heart_rate=80).chart())
    assert [(hours(stay.start), hours(stay.end), stay.unit) for stay in stays] == expected
    assert {hours(stay.admitted) for stay in stays} == {-250}


@pytest.mark.parametrize("link", ["replaces", "replaced-by", "seealso"])
def test_a_merged_record_is_the_same_patients(link):
    new, old = patient().measure(-3, platelets=40), Story(None, id="old").culture(-5).give("Ceftriaxone", -4)
    linking, other = (old, "p") if link == "replaced-by" else (new, "old")
    linking.resources[0]["link"] = [{"type": link, "other": {"reference": f"Patient/{other}"}}]
    records = records_of([*old.resources, *new.resources])
    found = (
        records.described_patient_ids(),
        assess(read_chart(records.of("p"), TERMINOLOGY), seconds(0), AssessmentConfig()).state,
    )
    assert found == ((["old", "p"], "no-sepsis") if link == "seealso" else (["p"], "sepsis"))


def test_times_with_no_zone_are_the_sites_or_else_a_doubt():
    story = patient().give("Ceftriaxone", -4).infuse(start=-3).culture(0)
    story.last["authoredOn"] = "2027-01-02T02:00:00"
    story.observe("2524-7", 6, "mmol/L", effectiveDateTime="2027-01-02T04:00:00")
    chart = chart_of(story.resources, terminology=Terminology(timezone=ZoneInfo("America/New_York")))
    assert (assess(chart, seconds(0), AssessmentConfig()).state, hours(chart.cultures[0].time)) == ("septic-shock", -5)
    assessment = story.assess()
    assert assessment.state == "cannot-assess"
    assert [(it.reason, it.concepts) for it in assessment.doubts if it.matters] == [
        ("no-time-zone", ["culture"]),
        ("no-time-zone", ["lactate"]),
    ]


@pytest.mark.parametrize(("ahead", "state"), [(2, "cannot-assess"), (9, "cannot-assess"), (0.1, "no-sepsis")])
def test_an_ehr_whose_clock_is_ahead(ahead, state):
    record = records_of(Story().vitals(end=ahead + 0.5).resources).of("p")
    assessment = assess(read_chart(record, TERMINOLOGY, read_at=seconds(0)), seconds(0), AssessmentConfig())
    assert (assessment.state, [it.reason for it in assessment.doubts]) == (state, ["future-time"] * (ahead > 1))


@pytest.mark.parametrize(
    ("fields", "known"),
    [
        ({"recordedDate": when(-3), "onsetDateTime": when(-9)}, -3),
        ({"recordedDate": "2027-01-02"}, -10),  # the day of admission
        ({"category": [coded("problem-list-item")]}, -float("inf")),
        ({"category": [coded("encounter-diagnosis")]}, float("inf")),
    ],
)
def test_when_a_diagnosis_became_known(fields, known):
    (diagnosis,) = Story(-10).add("Condition", code=coded("19943007", SNOMED), **fields).chart().diagnoses
    assert (hours(diagnosis.known), "cirrhosis" in diagnosis.groups) == (known, True)


@pytest.mark.parametrize(("years", "weeks"), [(0.01, [29]), (30, [])])
def test_gestational_age_is_an_infants_own(years, weeks):
    found = Story(years=years).measure(-3, gestational_age=29).chart().patient.gestation_weeks
    assert [it for it in [found] if it == it] == weeks


def test_every_resource_and_component_has_an_outcome():
    story = infected().infuse().ventilate().order("Aspirin", -3).observe("2524-7", 9, "furlongs")
    story.observe(
        "85354-9", 0, "", valueQuantity=None, component=[{"code": coded("8480-6")}, {"code": {"text": "Cuff"}}]
    )
    story.measure(lactate=3).last["status"] = "entered-in-error"
    story.add("Specimen").add("Condition").add("DiagnosticReport").add("MedicationDispense").add("Procedure", code=7)
    record = records_of(story.vitals(every=0.5).resources).of("p")
    chart, outcomes = read_and_account(record, TERMINOLOGY)
    clinical = sum(len(filed) for kind, filed in record.resources.items() if kind is not fhir.Patient)
    assert outcomes.total() == clinical + 2
    assert outcomes[ReadOutcome.DOUBT] == 5 <= len(chart.doubts)
