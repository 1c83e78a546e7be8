"""What other hospitals' warehouses put in CLIF tables."""

import pytest

from app.assessment.assess import assess
from app.assessment.batch import AssessmentConfig
from app.sources.clif.source import ClifSource
from tests.sources.clif.tables import in_shock
from tests.support.story import TERMINOLOGY, seconds

NOREPINEPHRINE = {"med_category": "norepinephrine", "med_dose_unit": "mcg/kg/min"}


@pytest.fixture
def assessed(tmp_path):
    def read(tables):
        return assess(
            ClifSource(tables.write(tmp_path / "tables"), TERMINOLOGY).chart("p"), seconds(0), AssessmentConfig()
        )

    return read


@pytest.mark.parametrize("bag_column", ["med_order_id", "med_name"])
@pytest.mark.parametrize(("stopped", "running"), [("4 mg", True), ("16 mg", False)])
def test_stopping_the_old_bag_does_not_stop_the_new_one(assessed, bag_column, stopped, running):
    tables = in_shock()
    tables["medication_admin_continuous"][0][bag_column] = "4 mg"
    for at, dose, action, bag in ((-2.1, 0.3, "start", "16 mg"), (-2, 0, "stop", stopped)):
        row = NOREPINEPHRINE | {"med_dose": dose, "mar_action_category": action, bag_column: bag}
        tables.add("medication_admin_continuous", admin_dttm=at, **row)
    assert assessed(tables).on_vasopressor == running


def test_a_hand_off_is_no_stop(assessed):
    row = NOREPINEPHRINE | {"med_dose": 0.2, "mar_action_name": "Hand Off"}
    assert assessed(in_shock().add("medication_admin_continuous", admin_dttm=-2, **row)).on_vasopressor


@pytest.mark.parametrize(("action", "given"), [("Given - not scanned", True), ("Not Given", False), ("Wasted", False)])
def test_a_dose_by_its_action(assessed, action, given):
    tables = in_shock()
    tables["medication_admin_intermittent"][0] |= {"mar_action_category": "other", "mar_action_name": action}
    assert assessed(tables).signs.antibiotic_given == given


def test_a_culture_that_comes_with_a_gram_stain(assessed):
    tables = in_shock()
    tables["microbiology_culture"][0] |= {"method_category": "", "method_name": "Culture and Gram stain"}
    assert assessed(tables).state == "septic-shock"


@pytest.mark.parametrize(
    "never_set", [{"lab_collect_dttm": "1900-01-01T00:00Z"}, {"lab_result_dttm": "9999-12-31T00:00Z"}]
)
def test_a_time_that_was_never_set_is_an_empty_cell(assessed, never_set):
    tables = in_shock()
    tables["labs"][0] |= never_set
    assert assessed(tables).state == "septic-shock"


@pytest.mark.parametrize(
    ("own", "points"),
    [({"lab_name": "CREATININE, URINE"}, 0), ({"lab_loinc_code": "2161-8"}, 0), ({"lab_name": "CR"}, 2)],
)
def test_a_look_alike_that_was_given_the_category(assessed, own, points):
    tables = in_shock()
    tables["labs"][1] |= own
    assert (assessed(tables).sofa.renal or 0) == points
