"""What other hospitals' feeds do: ways for a sick patient to look better, and for a well one to be disturbed."""

import pytest

from app.sources.data_files import files_in
from app.terminology.concepts import LOINC, SNOMED
from tests.support.story import WELL, Story, coded, period, quantity, seconds, when

V2 = "http://terminology.hl7.org/CodeSystem/v2-"


def patient(**vitals):
    return Story(-12).vitals(every=1.9, **vitals)


def infected():
    return patient().culture(-5).give("Ceftriaxone", -4)


def on_a_vasopressor():
    return infected().infuse()


def local(name):
    return {"coding": [{"system": "urn:site", "code": "81", "display": name}]}


def result(story, code, value=None, unit="", **fields):
    story.observe("", value, unit, -1, **({"valueQuantity": None} if value is None else {}) | fields)
    story.last["code"] = code
    return story


def report(story, code, **fields):
    return story.add("DiagnosticReport", **{"status": "final", "code": code, "effectiveDateTime": when(-3)} | fields)


# Results


@pytest.mark.parametrize(
    ("code", "name", "value", "unit", "concept", "read"),
    [
        ("2160-0", "Creatinine, urine", 18, "mg/dL", "creatinine", False),
        ("2160-0", "Creatinine, drain fluid", 8, "mg/dL", "creatinine", False),
        ("2160-0", "Creatinine in serum, plasma or urine", 3, "mg/dL", "creatinine", True),
        ("11556-8", "pO2, venous", 39, "mmHg", "pao2", False),
        ("2524-7", "Lactate, venous", 4, "mmol/L", "lactate", True),
        ("8478-0", "Pulmonary artery mean", 25, "mmHg", "map", False),
        ("8478-0", "MAP alarm, low", 55, "mmHg", "map", False),
        ("8478-0", "MAP", 55, "mmHg", "map", True),
    ],
)
def test_a_name_can_say_that_it_was_measured_elsewhere(code, name, value, unit, concept, read):
    story = result(Story(), coded(code) | {"text": name}, value, unit)
    assert (story.value(concept) == value) == read


def test_the_parts_of_another_pressure_are_not_the_blood_pressure():
    parts = [{"code": coded("8478-0"), "valueQuantity": quantity(25, "mmHg")}]
    for name, count in (("Pulmonary artery pressure", 0), ("Blood pressure", 1)):
        story = result(Story(), coded("85354-9") | {"text": name}, component=parts)
        assert len(story.chart().measurements.value) == count


def test_a_venous_specimen_in_hl7_v2s_code():
    story = infected().add("Specimen", id="s", type=coded("BLDV", f"{V2}0487"))
    assert result(story, coded("11556-8"), 39, "mmHg", specimen={"reference": "Specimen/s"}).value("pao2") is None


@pytest.mark.parametrize("system", ["LN", "https://loinc.org/"])
def test_what_a_converter_leaves_of_hl7_v2(system):
    sent = quantity(4.1, "mmol/L") | {"comparator": "="}
    assert result(Story(), coded("2524-7", system), valueQuantity=sent).value("lactate") == 4.1


def test_results_that_exist_only_inside_their_report():
    inside = {"resourceType": "Observation", "id": "a", "code": coded("2518-9"), "valueQuantity": quantity(5, "mmol/L")}
    fields = {"contained": [{"resourceType": "Specimen"}, inside], "result": [{"reference": "#a"}], "issued": when(-1)}
    story = report(on_a_vasopressor(), coded("24336-0"), **fields)
    assert (story.assess(-1.5).state, story.assess().state) == ("sepsis", "septic-shock")
    story.last["status"] = "entered-in-error"
    assert story.assess().state == "sepsis"


def test_a_report_whose_result_was_not_sent_is_a_doubt():
    story = report(on_a_vasopressor(), coded("2524-7"), result=[{"reference": "Observation/gone"}])
    assert story.assess().cannot_assess == ["1 lactate result could not be used (no value)"]
    assert result(story, coded("2524-7"), 1, "mmol/L", id="gone").assess().cannot_assess == []


@pytest.mark.parametrize("never_set", ["1970-01-01T00:00:00Z", "0001-01-01T00:00:00Z", "1900-01-01T00:00:00-05:00"])
def test_a_time_that_was_never_set_is_a_doubt(never_set):
    story = result(on_a_vasopressor(), coded("2524-7"), 5, "mmol/L", effectiveDateTime=never_set)
    assert story.assess().cannot_assess == ["1 lactate result could not be used (no time)"]


def test_a_correction_of_the_morning_result_leaves_the_evening_one_of_the_same_order():
    order = [{"value": "order 1"}]
    story = infected().observe("2160-0", 0.9, "mg/dL", -8, identifier=order, status="corrected", issued=-1)
    assert story.observe("2160-0", 5.9, "mg/dL", -2, identifier=order).assess().sofa.renal == 4


def test_a_baseline_needs_no_hour():
    story = infected().measure(-2, creatinine=2.6)
    assert story.assess().state == "sepsis"
    result(story, coded("2160-0"), 2.5, "mg/dL", effectiveDateTime=when(-1000)[:10])
    assert story.assess().state == "suspected-infection"


def test_a_blood_pressure_as_it_is_written():
    story = result(Story(), coded("55284-4"), valueString="66/34")
    assert (story.value("sbp"), story.value("dbp")) == (66, 34)


@pytest.mark.parametrize(
    "answers", [("E2", "V2", "M4"), ("auf Schmerzreiz", "unverständliche Laute", "ungezielte Abwehr")]
)
def test_the_parts_of_the_gcs_in_other_words(answers):
    story = Story()
    for code, answer in zip(("9267-6", "9270-0", "9268-4"), answers, strict=True):
        result(story, coded(code), valueString=answer)
    assert story.assess().sofa.cns == 3


# Which doubts disturb


@pytest.mark.parametrize(
    ("name", "normal", "abnormal", "unit"),
    [("Lactate POC", 1.0, 4.1, "mmol/L"), ("Acide lactique", 1.0, 4.1, "mmol/L"), ("PLT", 240, 40, "10*3/uL")],
)
def test_a_normal_value_under_an_unknown_code_disturbs_nobody(name, normal, abnormal, unit):
    calm, doubtful = (result(infected(), local(name), value, unit).assess() for value in (normal, abnormal))
    assert (calm.state, len(calm.doubts), doubtful.state) == ("suspected-infection", 1, "cannot-assess")


def test_a_normal_value_is_still_named_where_we_would_ask_for_the_test():
    assert result(on_a_vasopressor(), local("Lactate POC"), 1.0, "mmol/L").assess().cannot_assess


@pytest.mark.parametrize(
    ("name", "value", "matters"),
    [("BP", "66/34", True), ("BP", "120/80", False), ("BP goal", "90/60", False), ("Visual acuity", "20/40", False)],
)
def test_a_blood_pressure_under_an_unknown_code(name, value, matters):
    story = Story(-12).vitals(end=-2.5)
    assert bool(result(story, local(name), valueString=value).assess().cannot_assess) == matters


def test_unread_neutrophils_matter_in_a_fever():
    for celsius, state in ((38.6, "cannot-assess"), (37, "no-sepsis")):
        assert result(patient(temperature=celsius), local("ANC"), 0.2, "10*3/uL").assess().state == state


def test_a_vasopressor_that_is_charted_only_in_a_flowsheet_is_a_doubt():
    assert result(infected(), local("Norepinephrine dose"), 0.2, "mcg/kg/min").assess().state == "cannot-assess"
    assert not result(infected(), local("Norepinephrine, plasma"), 300, "pg/mL").assess().doubts


# Drugs and orders


def rate(story, at, value, order, unit="ug/kg/min"):
    dosage = {"rateQuantity": {"value": value, "unit": unit}}
    return story.give("norepinephrine", at, dosage=dosage, request={"reference": f"MedicationRequest/{order}"})


def test_stopping_the_old_bag_does_not_stop_the_new_one():
    story = rate(rate(rate(patient(), -6, 0.1, "weak"), -2.2, 0.3, "strong"), -2, 0, "weak")
    assert story.assess().on_vasopressor
    assert not rate(story, -1, 0, "strong").assess().on_vasopressor


@pytest.mark.parametrize(("order", "unit"), [("its own", "ug/kg/min"), ("weak", None)])
def test_a_stop_under_an_order_of_its_own_or_with_no_unit(order, unit):
    assert not rate(rate(patient(), -3, 0.1, "weak"), -2, 0, order, unit).assess().on_vasopressor


@pytest.mark.parametrize(
    ("directions", "state"),
    [("1 g q8h. Indication: intra-abdominal infection", "sepsis"), ("Indications: to prevent infection", "no-sepsis")],
)
def test_an_indication_in_the_directions(directions, state):
    story = patient().measure(-4, platelets=40).order("meropenem", -4, dosageInstruction=[{"text": directions}])
    assert story.assess().state == state


@pytest.mark.parametrize("name", ["SW", "Fe"])
def test_a_short_name_is_still_a_name(name):
    assert patient().give(name, -2).chart().doubts == []


def test_a_home_medicine_in_words():
    assert patient().order("levofloxacin", -4, category=[{"text": "Historical Med"}]).chart().antibiotics == []


@pytest.mark.parametrize(
    "fields",
    [
        {"code": local("C Blood")},
        {"code": coded("90423-5", LOINC)},
        {"code": coded("446131002", SNOMED)},
        {"code": local("Report"), "result": [{"display": "Blood culture"}]},
    ],
)
def test_a_culture_by_other_names(fields):
    assert [culture.kind for culture in report(Story(), **fields).chart().cultures] == ["blood_culture"]


@pytest.mark.parametrize("shown_by", ["specimen", "occurrence"])
def test_a_completed_order_was_not_collected_when_it_was_written(shown_by):
    story = Story().culture(-6)
    if shown_by == "occurrence":
        story.last["occurrenceDateTime"] = when(-2)
    else:
        story.add("Specimen", type={"text": "Blood culture"}, collection={"collectedDateTime": when(-2)})
    assert [(it.time, it.collected) for it in story.chart().cultures] == [(seconds(-6), False), (seconds(-2), True)]


@pytest.mark.parametrize(("full_code_at", "silenced"), [(-3, False), (-8, False), (-10, True)])
def test_a_return_to_full_treatment_ends_comfort_care(full_code_at, silenced):
    story = patient()
    for name, at in (("Comfort measures only", -8), ("Full code", full_code_at)):
        story.add("ServiceRequest", status="active", intent="order", code={"text": name}, authoredOn=when(at))
    assert story.assess().comfort_care == silenced


@pytest.mark.parametrize(
    ("onset", "state"), [("2019-03-01", "no-sepsis"), ("2019", "no-sepsis"), (when(-30), "sepsis")]
)
def test_a_past_sepsis_that_is_written_down_today(onset, state):
    story = patient().measure(-4, platelets=40)
    story.add("Condition", code={"text": "Sepsis"}, recordedDate=when(-5), onsetDateTime=onset)
    assert story.assess().state == state


# Emergency care


def septic_in(**encounter):
    story = Story(None).vitals(-10).culture(-8).give("Ceftriaxone", -7).measure(-7, platelets=40)
    return story.add("Encounter", **{"status": "in-progress", "period": period(-10)} | encounter)


@pytest.mark.parametrize(("kind", "state"), [("Emergency department visit", "sepsis"), ("Office visit", "no-sepsis")])
def test_emergency_care_that_is_classed_as_outpatient(kind, state):
    assert septic_in(type=[{"text": kind}], **{"class": {"code": "AMB"}}).assess().state == state


def test_waiting_for_a_bed_after_the_emergency_visit_was_closed():
    assert (
        septic_in(status="finished", period=period(-10, -4), **{"class": {"code": "EMER"}}).assess().state == "sepsis"
    )


# Places, files and the rest


@pytest.mark.parametrize(
    ("reference", "described", "hours"),
    [
        ({"display": "CTICU"}, {}, 10),
        ({"display": "Intensivstation 2"}, {}, 10),
        ({"display": "ICU step-down"}, {}, None),
        ({"reference": "Location/l"}, {"name": "Neuro ICU"}, 10),
        (
            {"reference": "Location/l"},
            {"type": [coded("ICU", "http://terminology.hl7.org/CodeSystem/v3-RoleCode")]},
            10,
        ),
        ({"reference": "Location/l"}, {"name": "5 West"}, None),
    ],
)
def test_an_icu_by_its_name_or_its_location(reference, described, hours):
    story = Story(-240)
    story.last["location"] = [{"location": reference, "period": period(-10)}]
    story.resources.append({"resourceType": "Location", "id": "l"} | described)
    in_icu = [(seconds(0) - it.start) / 3600 for it in story.chart().encounters if it.kind == "icu"]
    assert in_icu == ([hours] if hours else [])


@pytest.mark.parametrize(
    ("name", "category", "silenced"),
    [
        ("Comfort care", [], False),
        ("Comfort care", [{"text": "Code Status"}], True),
        ("Comfort care only", [], True),
        ("Comfort care only", [coded("9632001", SNOMED)], False),
    ],
)
def test_comfort_care_silences_only_as_a_code_status(name, category, silenced):
    order = {"status": "active", "code": {"text": name}, "category": category, "authoredOn": when(-8)}
    assert patient().add("ServiceRequest", **order).assess().comfort_care == silenced


def test_comfort_care_as_the_answer_to_code_status():
    assert result(patient(), {"text": "Code status"}, valueString="Comfort care").assess().comfort_care


def test_a_report_that_is_only_registered_is_an_order():
    story = report(Story(), local("Blood culture"), status="registered", effectiveDateTime=None, issued=when(-3))
    assert [culture.collected for culture in story.chart().cultures] == [False]


def test_two_drains_still_add_up_beside_a_chance_repeat():
    story = Story(-30).vitals().measure(-2, heart_rate=WELL["heart_rate"])
    for hour in [*range(-29, 1)] * 2:
        story.measure(hour, urine=20)
    assert story.assess().sofa.renal == 0


def test_a_procedure_under_way_is_no_billing_code():
    code = coded("5A1945Z", "http://www.cms.gov/Medicare/Coding/ICD10") | {"text": "Mechanical ventilation"}
    story = Story().add("Procedure", status="in-progress", code=code, performedPeriod=period(-5))
    assert [treatment.concept for treatment in story.chart().treatments] == ["invasive_ventilation"]


def test_a_linked_folder_is_read_once(tmp_path):
    for name in ("source", "elsewhere"):
        (tmp_path / name).mkdir()
    (tmp_path / "elsewhere/labs.ndjson").touch()
    (tmp_path / "source/more").symlink_to(tmp_path / "elsewhere")
    (tmp_path / "elsewhere/back").symlink_to(tmp_path / "source")
    assert [file.name for file in files_in(tmp_path / "source")] == ["labs.ndjson"]
