"""The CSV of known times, as people save it."""

from datetime import UTC, datetime

import pytest

from app.errors import InputError
from app.training.onset.times_file import read_times

CLEAN = "patient_id,time\na,2026-03-01T08:00:00Z\n007,2026-03-02T09:30:00Z\n"
TIMES = {
    "a": [datetime(2026, 3, 1, 8, tzinfo=UTC).timestamp()],
    "007": [datetime(2026, 3, 2, 9, 30, tzinfo=UTC).timestamp()],
}


def read(tmp_path, text, encoding="utf-8"):
    (tmp_path / "times.csv").write_bytes(text.encode(encoding))
    return read_times(tmp_path / "times.csv")


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        "sep=;\n" + CLEAN.replace(",", ";"),
        CLEAN.replace(",", "\t"),
        "Line infections, spring\n\n" + CLEAN + ",\n\n",
        CLEAN.replace("\n007", "\npatient_id,time\n007"),
        'Ward,Infection time,Patient ID\n"B, east", 2026-03-01 03:00-05:00 ,Patient/a\nC,2026/03/02 09:30 UTC,007',
    ],
)
def test_every_way_of_saving_it_gives_the_same_times(tmp_path, text):
    assert read(tmp_path, text) == TIMES


def test_a_patient_may_have_two_infections(tmp_path):
    assert read(tmp_path, CLEAN.replace("007", "a")) == {"a": TIMES["a"] + TIMES["007"]}


@pytest.mark.parametrize(
    ("time", "cause"),
    [
        ("2026-03-02 09:30", "has no zone"),
        ("2026-03-02", "has no hour"),
        ("02/03/2026 09:30Z", "year-month-day"),
        ("46083.39", "year-month-day"),
        ("2026-02-30T09:30Z", "cannot be read"),
        ("", "has no time"),
    ],
)
def test_a_doubtful_time_is_refused_by_line_without_naming_the_patient(tmp_path, time, cause):
    with pytest.raises(InputError, match=f"line 3 .*{cause}") as refusal:
        read(tmp_path, CLEAN.replace("007,2026-03-02T09:30:00Z", f"mrn-4471,{time}"))
    assert "mrn-4471" not in str(refusal.value)


@pytest.mark.parametrize(
    ("text", "encoding", "cause"),
    [
        (CLEAN, "utf-16", "not UTF-8"),
        (CLEAN.partition("\n")[2], "utf-8", "headings"),
        (CLEAN.replace("time", "time,onset_time"), "utf-8", "each once"),
        ("patient_id,time\n", "utf-8", "no patients"),
    ],
)
def test_an_unusable_file_is_refused_with_the_cause(tmp_path, text, encoding, cause):
    with pytest.raises(InputError, match=cause):
        read(tmp_path, text, encoding)
