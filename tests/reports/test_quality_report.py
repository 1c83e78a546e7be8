import csv
import json
from datetime import UTC

import pytest

from app.errors import InputError
from app.reports.document import markdown
from app.reports.quality.write import write_quality_report
from tests.reports.sources import Charts
from tests.support.admissions import Admitted, at
from tests.support.command import run
from tests.support.page import Page
from tests.support.story import Story, bundle

ODD_UNIT = "=2+2 <script>east</script>"


def hospital():
    """40 admissions. 25 have an event: 20 of those get a lactate in time, 5 die, and 15 are coded."""
    for number in range(40):
        unit = "Rare unit" if number == 0 else ODD_UNIT if number < 13 else "MICU"
        admitted = Admitted(id=f"patient-{number}", unit=unit, disposition="died" if number < 5 else "other")
        if number < 25:
            admitted.infection(1).treat("invasive_ventilation", at(1, 9), at(3))
        if number < 20:
            admitted.measure(1, lactate=1)
        yield admitted.code("A41.9" if 10 <= number < 30 else "I10").chart()


def test_the_figures_are_those_of_the_charts(tmp_path):
    written = write_quality_report(Charts(hospital()), tmp_path, UTC)
    text = markdown(written.report)
    for expected in (
        "**62.5% (47.0% to 75.8%)** of admissions had an Adult Sepsis Event",
        "**20% (9% to 39%)** of those died",
        "**2.0 (2.0 to 2.0) h** median",
        '"Lactate by 3 h". It was done in 20 of 25',
        "| 2026-03 | 40 | 25 | 25 | 0 |",
        "**Coded, with an event:** 15 of 20",
        "| no blood culture | 5 |",
        "does not replace it",
    ):
        assert expected in text
    assert len(written.patients["cases.csv"]) == 25


def test_only_the_case_list_names_anyone_and_outside_text_stays_text(tmp_path):
    charts = [
        *hospital(),
        *(Admitted(id=f"more-{number}", unit="X").infection(1).measure(1, lactate=3).chart() for number in range(10)),
    ]
    write_quality_report(Charts(charts), tmp_path, UTC)
    page = Page((tmp_path / "report.html").read_text("utf-8"))
    assert ODD_UNIT in page.text
    assert "script" not in page.tags
    assert not any(words in page.text for words in ("Rare unit", "patient-"))
    cases = list(csv.DictReader((tmp_path / "cases.csv").read_text("utf-8").splitlines()))
    assert {case["unit"] for case in cases} == {"Rare unit", f"'{ODD_UNIT}", "MICU", "X"}
    assert {case["time_zero"] for case in cases} == {"2026-03-01T10:00:00Z", "2026-03-01T11:00:00Z"}
    assert (tmp_path / "cases.csv").stat().st_mode & 0o077 == 0


def test_a_run_that_is_stopped_or_refused_leaves_the_last_files(tmp_path):
    def stop_after_one_chunk(work):
        yield work(hospital())
        raise InterruptedError

    (tmp_path / "cases.csv").write_text("kept")
    source = Charts(hospital())
    with pytest.raises(InterruptedError):
        write_quality_report(source, tmp_path, UTC, stop_after_one_chunk)
    with pytest.raises(InputError, match=r"Left out: under 18 \(1\)"):
        write_quality_report(Charts([Admitted(years=5).chart()]), tmp_path, UTC)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["kept"]


def test_the_command_reports_on_one_patient_who_is_still_in_hospital(tmp_path):
    (tmp_path / "one.json").write_text(json.dumps(bundle(Story().in_shock().resources)))
    result = run("quality", tmp_path / "one.json", "--out", tmp_path / "out")
    assert result.status == 0, result.err
    assert "Not counted: 1 more" in result.out
    assert sorted(file.name for file in (tmp_path / "out").iterdir()) == ["cases.csv", "report.html"]
