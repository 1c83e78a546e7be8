import pytest

from tests.support.story import Story, chart_of
from tests.support.unit import read, rows, watching

MRN = {"type": {"coding": [{"code": "MR"}]}, "value": "00417"}


def named(name, identifier=(MRN,)):
    story = Story().in_shock()
    story.resources[0] |= {"name": name, "identifier": list(identifier)}
    return story


def test_the_board_gives_an_initial_and_the_page_the_whole_name_and_record_number():
    names = [
        {"use": "old", "family": "Former"},
        {"text": "Nickname"},
        {"use": "official", "family": "Family", "given": ["First", "Second"]},
    ]
    service = watching({"Bed 1": named(names), "Bed 2": Story(id="q").well()}).poll()
    assert rows(service)["Bed 1"].startswith("Family, F. ")
    assert "First" not in read(service, "/")
    assert "Family, First Second MRN 00417" in read(service, "/patients/p")
    assert [list(rows(service, f"/?find={it}")) for it in ("family", "00417")] == [["Bed 1"], ["Bed 1"]]
    service.ehr.down = True
    assert rows(service.poll())["Bed 1"].startswith("Family, F. ")


@pytest.mark.parametrize(
    "name", ["text", [{"given": "text"}], [None], [{"use": "old", "text": "Former"}], [{"text": "\0 "}]]
)
def test_an_unreadable_name_costs_nothing_else(name):
    patient = chart_of(named(name, [{"type": "MR", "value": "1"}, MRN]).resources).patient
    assert (patient.name, patient.record_number, patient.sex) == (None, "00417", "female")
