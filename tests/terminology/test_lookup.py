"""Codes, units, answers, routes, specimens, diagnoses and guesses, as other hospitals send them."""

import pytest

from app.terminology.catalog import MEASUREMENTS, read_table
from app.terminology.concepts import CONCEPT_SYSTEM, LOINC, SNOMED
from app.terminology.diagnoses import groups_of
from app.terminology.lookup import CONCEPTS, Terminology

TERMINOLOGY = Terminology()
ICD9, ICD10 = "http://hl7.org/fhir/sid/icd-9-cm", "http://hl7.org/fhir/sid/icd-10-cm"


@pytest.mark.parametrize(
    ("codes", "concept"),
    [
        ("32133-1", "lactate"),
        ("19255-9", "pao2"),
        ("778-1", "platelets"),
        ("751-8", "neutrophils"),
        ("8478-0 8414-5", "irrelevant"),  # the pulmonary artery's mean
        ("11556-8 2705-2", "irrelevant"),  # a venous PO2
        ("2746-6", "irrelevant"),  # a venous pH
        ("3256-5", "irrelevant"),  # fibrinogen antigen
        ("2708-6 59408-5", "spo2"),
        ("9187-6 9192-6", "urine_24h"),
        ("9269-2 9268-4", "gcs_motor"),
        ("85354-9 8480-6", "sbp"),
    ],
)
def test_the_most_specific_coding_wins_in_any_order(codes, concept):
    codings = [("urn:site", "1"), *((LOINC, code) for code in codes.split())]
    assert TERMINOLOGY.meaning(codings).concept.name == concept
    assert TERMINOLOGY.meaning(reversed(codings)).concept.name == concept


def test_a_code_needs_its_system_under_any_of_its_identifiers():
    assert TERMINOLOGY.meaning([("urn:site", "2524-7")]) is None
    assert TERMINOLOGY.meaning([("urn:oid:2.16.840.1.113883.6.1", "2524-7")]).concept.name == "lactate"


def test_no_lookalike_is_also_read():
    lookalikes = {code for concept in CONCEPTS.values() for code in concept.lookalikes}
    assert not [code for code in lookalikes if (LOINC, code) in TERMINOLOGY.codes]


def test_a_site_may_read_a_lookalike(tmp_path):
    overlay = tmp_path / "site.toml"
    overlay.write_text('[codes."http://loinc.org"]\nph = ["2746-6"]\n')
    assert Terminology([str(overlay)]).meaning([(LOINC, "2746-6")]).concept.name == "ph"


def test_every_concept_has_its_own_name_as_a_code_that_is_not_searched_for():
    assert all(TERMINOLOGY.meaning([(CONCEPT_SYSTEM, name)]).concept is concept for name, concept in CONCEPTS.items())
    assert not any(CONCEPT_SYSTEM in token for token in TERMINOLOGY.codes_of(["lactate"]))


@pytest.mark.parametrize(
    ("concept", "units", "factor"),
    [
        ("platelets", "x10E3/uL|10^3/µL|10³/mm³|10**9/L|10*9/l|G/L|Gpt/l|Tsd/µl|thou/cumm|K/mcL|1000/uL|/nl", 1),
        ("platelets", "10*3{cells}/uL|x10(3)/mcL|X 10 9/L|THOUS/MM3|10*6/mL|1E9/L|10*3 cells/uL", 1),
        ("platelets", "/uL|cells/mm3|{#}/uL|10*6/L|1/µL", 0.001),
        ("platelets", "10*4/uL", 10),
        ("platelets", "g/dL|mg/L|%|fL||/hpf", None),
        ("lactate", "mmol/l|mMol/Liter|umol/mL|mval/l|millimole per liter", 1),
        ("lactate", "mg%|mg/100mL", 0.111),
        ("lactate", "U/L|mmol/kg|mmol", None),
        ("creatinine", "µmol/l|mcmol/L|micromol/L|nmol/mL|uM", 0.01131222),
        ("crp", "mg/dL", 10),
        ("d_dimer", "ug/mL FEU|mg{FEU}/L", 1000),
        ("heart_rate", "{beats}/min|b/min|per minute|min-1", 1),
        ("map", "cm[H2O]|mbar", None),
        ("urine", "mL/d|mL/kg/h|mL/(24.h)", None),
        ("weight", "kgs|kilograms", 1),
    ],
)
def test_units_by_grammar(concept, units, factor):
    for unit in units.split("|"):
        scale = TERMINOLOGY.scale(MEASUREMENTS[concept], unit)
        assert (scale and scale.factor) == pytest.approx(factor), unit


@pytest.mark.parametrize(
    ("concept", "text", "values"),
    [
        ("gcs_eye", "To pain", {"gcs_eye": 2}),
        ("gcs_eye", "4 - Spontaneously", {"gcs_eye": 4}),
        ("gcs_verbal", "No Response-ETT", {"gcs_verbal": 0}),
        ("gcs_verbal", "Not oriented", {}),
        ("gcs_motor", "Flex-withdraws", {"gcs_motor": 4}),
        ("gcs_motor", "Abnormal Flexion", {"gcs_motor": 3}),
        ("avpu", "Responds to pain", {"avpu": 3}),
        ("avpu", "Alert, confused", {"avpu": 1}),
        ("avpu", "Not alert", {}),
        ("pupil_left_fixed", "Non-reactive", {"pupil_left_fixed": 1}),
        ("oxygen_device", "High flow nasal cannula", {"oxygen_device": 4, "artificial_airway": 0}),
        ("oxygen_device", "Non-rebreather mask", {"oxygen_device": 3, "artificial_airway": 0}),
        ("oxygen_device", "Non-invasive ventilator", {"oxygen_device": 5, "artificial_airway": 0}),
        ("oxygen_device", "Something new", {}),
        ("artificial_airway", "Endotracheal tube", {"artificial_airway": 2, "oxygen_device": 6}),
        ("ventilator_mode", "CPAP/PSV", {"ventilator_mode": 2}),
    ],
)
def test_answers_in_words(concept, text, values):
    assert {found.name: value for found, value in TERMINOLOGY.answers(MEASUREMENTS[concept], (), [text])} == values


def test_one_answer_code_means_what_its_question_says():
    for concept, value in (("gcs_verbal", 4), ("avpu", 1)):
        assert TERMINOLOGY.answers(MEASUREMENTS[concept], [(LOINC, "LA6560-2")], ())[0][1] == value


@pytest.mark.parametrize(
    ("names", "route"),
    [
        ("per os|Gastrostomy route|PEG-tube|GASTRIC TU|Per NG tube|p.o.", "enteral"),
        ("INTRAVENOU|i.v.|intravenös|IV (injection)|CENTRAL IV", "intravenous"),
        ("OS|BOTH EYES|Nebulization|Mouth Rinse", "local"),
        ("Other|See Instruct", None),
    ],
)
def test_routes(names, route):
    assert {TERMINOLOGY.route((), [name]) for name in names.split("|")} == {route}


@pytest.mark.parametrize(
    ("codings", "name", "kind"),
    [
        ([(SNOMED, "122555007")], "", "venous"),
        ([(SNOMED, "122575003")], "", "not_blood"),
        ([], "Blood, arterial", "arterial"),
        ([], "Arterial cord blood", "not_blood"),
        ([], "Serum", "blood"),
        ([], "Specimen", None),
    ],
)
def test_specimens(codings, name, kind):
    assert TERMINOLOGY.specimen(codings, [name]) == kind


@pytest.mark.parametrize(
    ("role", "name", "care"),
    [
        ("support", "Extubation readiness trial", None),
        ("support", "Emergency intubation", "intubation"),
        ("support", "Do not intubate: intubation declined", None),
        ("support", "Dialysis catheter insertion", None),
        ("support", "Continuous venovenous haemofiltration", "dialysis"),
        ("support", "Coronary artery bypass grafting x3", "cardiac_surgery"),
        ("support", "Cardiac surgery consult", None),
        ("support", "Laparoscopic cholecystectomy", "surgery"),
        ("culture", "Urinalysis with reflex to culture", None),
        ("culture", "Blood culture with reflex susceptibility", "blood_culture"),
        ("culture", "Urine culture with reflex susceptibility", "urine_culture"),
        ("culture", "Hémocultures", "blood_culture"),
        ("culture", "MC&S urine", "urine_culture"),
        ("support", "Post surgery wound care", None),
        ("culture", "Group B strep culture", "screening_test"),
        ("culture", "MRSA culture, nares", "screening_test"),
        ("culture", "VRE rectal swab", "screening_test"),
        ("culture", "Surveillance blood culture", "screening_test"),
        ("culture", "Blood culture, MRSA", "blood_culture"),
        ("culture", "Urine culture: ESBL E. coli", "urine_culture"),
        ("culture", "Sputum culture (CRE)", "respiratory_culture"),
        ("culture", "CSF culture - group B strep", "other_culture"),
        ("culture", "Influenza A/B PCR", "pathogen_test"),
        ("goal", "Comfort measures only", "comfort_care"),
        ("goal", "Provide comfort measures: reposition every 2 hours", None),
        ("goal", "Comfort measures", None),
        ("goal", "Comfort measures only - discontinued", None),
        ("goal", "Comfort care only revoked", None),
        ("goal", "Family declined comfort measures only", None),
        ("goal", "Considering comfort measures only", None),
        ("goal", "DNR comfort care - arrest", None),
    ],
)
def test_care_by_name(role, name, care):
    found = TERMINOLOGY.care(role, (), [name])
    assert (found and found.name) == care


def test_a_general_code_yields_to_a_name():
    any_ventilation = [(SNOMED, "40617009")]
    assert TERMINOLOGY.care("support", any_ventilation, ["BiPAP"]).name == "noninvasive_ventilation"
    assert TERMINOLOGY.care("support", any_ventilation, []).name == "invasive_ventilation"


@pytest.mark.parametrize(
    ("codings", "name", "included", "excluded"),
    [
        ([(SNOMED, "76571007")], "", "septic_shock sepsis named_infection", ""),
        ([(ICD10, "R65.20")], "Severe sepsis without septic shock", "sepsis", "septic_shock"),
        ([(ICD9, "0389")], "", "sepsis", ""),
        ([(ICD10, "J10.1")], "", "viral_infection named_infection", "sepsis"),
        ([(ICD10, "B35.1")], "", "", "named_infection"),
        ([], "Invasive pulmonary aspergillosis", "fungal_infection named_infection", ""),
        ([], "Urinary tract infection, site not specified", "named_infection", ""),
        ([], "Non-ventilator hospital pneumonia", "named_infection", ""),
        ([], "Rule out sepsis", "", "sepsis"),
        ([], "No evidence of infection", "", "named_infection"),
        ([(ICD10, "N18.6")], "", "long_term_dialysis", ""),
    ],
)
def test_diagnosis_groups(codings, name, included, excluded):
    groups = groups_of(codings, [name])
    assert groups >= set(included.split())
    assert groups.isdisjoint(excluded.split())


@pytest.mark.parametrize(
    ("name", "unit", "guess"),
    [
        ("Lactate (ABL90 analyser)", "mmol/L", ("lactate",)),
        ("Laktat", None, ("lactate",)),
        ("PLT", "10*9/L", ("platelets",)),
        ("Blood cx x2", None, ("blood_culture",)),
        ("Lactate dehydrogenase", "U/L", ()),
        ("Creatinine, urine", "mg/dL", ()),
        ("Neutrophils", "%", ("neutrophils_percent",)),
        ("Neutrophils", "10*9/L", ("neutrophils",)),
        ("WBC", "/hpf", ()),
        ("MAP alarm low", "mmHg", ()),
        ("Urine colour", None, ()),
    ],
)
def test_guesses(name, unit, guess):
    assert TERMINOLOGY.guess([name], unit) == guess


def test_a_typed_name_gives_a_measurement_only_if_it_can_mean_nothing_else():
    assert TERMINOLOGY.measurement_named("Lactic Acid").name == "lactate"
    assert [TERMINOLOGY.measurement_named(name) for name in ("CO2", "Lactate CSF", "Lactate ratio")] == [None] * 3


def verhoeff_valid(code):
    """SNOMED CT's check digit, computed in the dihedral group of order 10."""

    def product(left, right):
        turn = (left + right if left < 5 else left - right) % 5
        return turn + (5 if (left < 5) != (right < 5) else 0)

    check = 0
    for place, digit in enumerate(map(int, reversed(code))):
        permuted = digit
        for _ in range(place % 8):
            permuted = (1, 5, 7, 6, 2, 8, 3, 0, 9, 4)[permuted]
        check = product(check, permuted)
    return check == 0


def test_every_snomed_code_has_a_right_check_digit():
    codes = [code for concept in CONCEPTS.values() for code in concept.snomed]
    codes += [code for concept in MEASUREMENTS.values() for code in concept.answer_codes if code.isdecimal()]
    codes += [code for group in read_table("diagnoses.toml")["groups"].values() for code in group.get("snomed", ())]
    assert not verhoeff_valid("91302009")
    assert [code for code in codes if not verhoeff_valid(code)] == []
