"""What the default definition adds must reach neither a published variant nor a trained model.

The expected values are those of the first release, which the shipped and stored models were trained on.
"""

import numpy as np
import pytest

from app.predictors.preshock import features
from tests.support.story import Story, shipped_models


def supported():
    """A patient on whom every rule of organ support and baseline bears."""
    story = Story(-40).vitals(spo2=90).infection(-30).measure(-2000, creatinine=2.2, platelets=90)
    story.measure(-20, oxygen_flow=15, creatinine=2.3, platelets=90, weight=70).measure(-10, pao2=70, gcs=15)
    for name in ("Hemodialysis", "Venovenous ECMO"):
        story.procedure(name, -6)
    return story


@pytest.mark.parametrize(("definition", "respiration"), [("nemati", 1), ("liu", 1), ("mimic-code", None)])
def test_a_variant_sees_no_organ_support_and_no_baseline(definition, respiration):
    sofa = supported().assess(definition=definition).sofa
    assert (sofa.respiration, sofa.renal, sofa.coagulation) == (respiration, 2, 2)


@pytest.mark.parametrize("definition", ["nemati", "liu", "mimic-code"])
def test_a_variant_needs_its_culture_and_an_antibiotic(definition):
    named = Story().vitals().measure(-3, platelets=40).give("Meropenem", -2, reasonCode=[{"text": "pneumonia"}])
    antiviral = Story().vitals().measure(-3, platelets=40).culture(-3).give("Remdesivir", -2)
    assert [story.assess(definition=definition).state for story in (named, antiviral)] == ["no-sepsis"] * 2


def test_the_sofa_columns_that_the_shock_model_learned():
    columns = [column for column in features.CANDIDATES if column.summary.endswith("SOFA")]
    values = features.table(supported().course(definition="default").grid, columns)[-1]
    found = {
        column.summary.split()[0]: value for column, value in zip(columns, values, strict=True) if not np.isnan(value)
    }
    assert found == {"cardiovascular": 0, "renal": 2, "respiratory": 1, "coagulation": 2, "CNS": 0}


@pytest.mark.parametrize("definition", ["default", "sofa-2"])
def test_every_model_gets_the_same_inputs_as_under_the_1996_table(definition):
    for model in shipped_models().values():
        expected = model.predictor.features(supported().course(definition="nemati"))
        np.testing.assert_array_equal(model.predictor.features(supported().course(definition=definition)), expected)
