"""The dictionary's codes, drug names and dose units, and a site's overlay on top of it."""

import pytest

from app.errors import ConfigurationError
from app.terminology.lookup import CONCEPTS, LOINC, Terminology
from app.terminology.units import dose
from tests.support.story import TERMINOLOGY, Story, chart_of, coded


def test_every_loinc_code_has_a_right_check_digit():
    codes = [code for system, code in TERMINOLOGY.codes if system == LOINC]
    assert len(codes) > 150
    for code in codes:
        digits = [int(digit) for digit in reversed(code.replace("-", ""))]
        assert (
            sum(sum(divmod(digit * 2, 10)) if place % 2 else digit for place, digit in enumerate(digits)) % 10 == 0
        ), code


def test_no_code_stands_for_two_concepts():
    codes = [
        code
        for concept in CONCEPTS.values()
        for code in (*concept.loinc, *concept.snomed, *concept.rxnorm, *concept.atc)
    ]
    assert len(codes) == len(set(codes))


@pytest.mark.parametrize(
    ("name", "drug"),
    [
        ("NORepinephrine 8 mg/250 mL in 0.9% Sodium Chloride", "norepinephrine"),
        ("EPINEPHrine", "epinephrine"),
        ("Piperacillin/Tazobactam (Zosyn)", "piperacillin-tazobactam"),
        ("Lactated Ringer's", "crystalloid"),
        ("Sodium chloride 0.45%", None),
        ("Levothyroxine", None),
        ("Desmopressin", None),
        ("Pseudoephedrine", None),
    ],
)
def test_drugs_are_known_by_whole_words(name, drug):
    found = TERMINOLOGY.drug_named(name)
    assert (found and found.name) == drug


@pytest.mark.parametrize(
    ("value", "unit", "expected"),
    [
        (2.4, "units/hour", (0.04, "U", False, True)),
        (6, "mcg/kg/hr", (0.1, "ug", True, True)),
        (0.1, "µg/(kg.min)", (0.1, "ug", True, True)),
        (0.1, "ug/min/kg", (0.1, "ug", True, True)),
        (0.6, "mg/h", (10, "ug", False, True)),
        (20, "ng/kg/min", (0.02, "ug", True, True)),
        (1, "L", (1000, "mL", False, False)),
    ],
)
def test_dose_units(value, unit, expected):
    found = dose(value, unit)
    assert (round(found.value, 9), *found[1:]) == expected


def test_a_site_adds_codes_names_and_units_with_no_code_change(tmp_path):
    overlay = tmp_path / "site.toml"
    overlay.write_text(
        '[codes."urn:site"]\nlactate = [4711]\n[codes."http://loinc.org"]\nignore = ["8867-4"]\n'
        '[names]\nnorepinephrine = ["levo gtt"]\n[units.lactate]\n"tenths" = 0.1\n'
    )
    story = Story().measure(heart_rate=80).observe("", 45, "tenths").infuse("Levo GTT")
    story.resources[-2]["code"] = coded("4711", "urn:site")
    chart = chart_of(story.resources, terminology=Terminology([str(overlay)]))
    assert chart.measurements.value.tolist() == [4.5]
    assert [treatment.concept for treatment in chart.treatments] == ["norepinephrine"]


@pytest.mark.parametrize(
    ("text", "cause"), [('[codes."x"]\nlactat = ["1"]', "lactat"), ("[code]", "code"), ("=", "line 1")]
)
def test_a_wrong_overlay_names_its_fault(tmp_path, text, cause):
    (tmp_path / "site.toml").write_text(text)
    with pytest.raises(ConfigurationError, match=cause):
        Terminology([str(tmp_path / "site.toml")])
