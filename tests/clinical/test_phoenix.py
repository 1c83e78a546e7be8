"""Phoenix through the whole path, from FHIR, against its authors' package."""

import numpy as np
import pandas as pd
import phoenix

from app.cards.small_print import small_print
from tests.support.story import Story

DRUGS = ["dobutamine", "dopamine", "epinephrine", "milrinone", "norepinephrine", "vasopressin"]
COLUMNS = {
    "respiration": "respiratory",
    "cardiovascular": "cardiovascular",
    "coagulation": "coagulation",
    "cns": "neurologic",
}


def story_of(case):
    story = Story(-3, years=case.age / 12).infection(-2).measure(heart_rate=120)
    values = {
        name: case[name] for name in ("fio2", "pao2", "spo2", "platelets", "inr", "fibrinogen", "sbp", "dbp", "lactate")
    }
    values |= {"gcs": case.gcs_total, "d_dimer": case.d_dimer * 1000}
    story.measure(**{name: float(value) for name, value in values.items() if pd.notna(value)})
    if case.vent:
        story.ventilate(-3)
    for drug in DRUGS:
        if case[drug] == 1:
            story.infuse(drug, 0.05)
    if case.pupil == "both-fixed":
        for code in ("79899-1", "79815-7"):
            story.observe(code, 0, "", valueQuantity=None, valueCodeableConcept={"text": "Fixed"})
    return story


def our_scores(cases):
    rows = []
    for _, case in cases.iterrows():
        assessment = story_of(case).assess()
        row = {f"phoenix_{COLUMNS[organ.organ]}_score": organ.points or 0 for organ in assessment.score.organs}
        rows.append(
            row | {"phoenix_sepsis": int(bool(assessment.sepsis)), "phoenix_septic_shock": int(bool(assessment.shock))}
        )
    return pd.DataFrame(rows)


def test_the_authors_cases(shared_data):
    cases, expected = (pd.read_csv(shared_data / "pediatric" / f"phoenix-{it}.csv") for it in ("cases", "expected"))
    found = our_scores(cases)
    assert found.to_dict() == expected[found.columns].to_dict()


def test_generated_cases_on_and_around_every_cut_off():
    random, n = np.random.default_rng(0), 400

    def drawn(*values):
        return random.choice([*values, np.nan], n)

    pressure = random.integers(15, 60, n)
    cases = pd.DataFrame(
        {
            "age": random.choice([0.5, 1.2, 11.5, 12.2, 23.5, 24.2, 59.5, 60.2, 143.5, 144.2, 215], n),
            "fio2": drawn(0.21, 0.25, 0.4, 0.5, 1),
            "pao2": drawn(49, 50, 80, 99, 100, 160, 200),
            "spo2": drawn(73, 74, 88, 97, 98),
            "vent": random.integers(0, 2, n),
            "gcs_total": drawn(3, 10, 11, 15),
            "pupil": random.choice(["both-fixed", "both-reactive"], n, p=[0.1, 0.9]),
            "platelets": drawn(99, 100, 300),
            "inr": drawn(1, 1.3, 1.31),
            "d_dimer": drawn(0.5, 2, 2.01),
            "fibrinogen": drawn(99, 100, 300),
            "sbp": pressure + 20,
            "dbp": pressure - 10,
            "lactate": drawn(1, 4.9, 5, 10.9, 11),
            **{drug: (random.random(n) < 0.08).astype(int) for drug in DRUGS},
        }
    )
    expected = phoenix.phoenix(
        pf_ratio=(cases.pao2 / cases.fio2).round(6),
        sf_ratio=(cases.spo2 / cases.fio2).where(cases.spo2 <= 97).round(6),
        imv=cases.vent,
        other_respiratory_support=(cases.fio2 > 0.21).astype(int),
        vasoactives=cases[DRUGS].sum(axis=1),
        lactate=cases.lactate,
        map=pressure,
        platelets=cases.platelets,
        inr=cases.inr,
        d_dimer=cases.d_dimer,
        fibrinogen=cases.fibrinogen,
        gcs=cases.gcs_total,
        fixed_pupils=(cases.pupil == "both-fixed").astype(int),
        age=cases.age,
    )
    found = our_scores(cases)
    assert set(found.phoenix_respiratory_score) == {0, 1, 2, 3}
    assert found.to_dict() == expected[found.columns].to_dict()


def test_a_three_year_old_in_shock_gets_a_critical_card_with_psofa_and_sirs():
    story = (
        Story(years=3)
        .infection(-3)
        .measure(sbp=67, dbp=32, platelets=95, gcs=14, heart_rate=165, temperature=39)
        .infuse()
    )
    card = story.card()
    assert (card.indicator, story.assess().scores["phoenix"]) == ("critical", 3)
    assert "**Phoenix 3** · SIRS 2 · pSOFA 7" in small_print(story.assess())


def test_a_lactate_counts_for_six_hours():
    story = Story(years=5).vitals().measure(-6, lactate=12)
    assert [story.assess(at).scores["phoenix"] for at in (-5.5, -3, 0, 0.1)] == [2, 2, 2, 0]


def test_a_pressure_that_is_low_for_an_adult_is_normal_for_an_infant():
    assert Story(years=0.5).vitals(heart_rate=140, respiratory_rate=32, sbp=82, dbp=42, map=55).card() is None
    assert (
        Story(years=15).vitals(sbp=82, dbp=42, map=55).card().summary.startswith("Hypotension, cause not established")
    )
