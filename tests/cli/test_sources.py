"""SOURCE in each of its forms, through `assess` and `timeline`."""

import gzip
import json

import pytest

from tests.support.command import run, timeline
from tests.support.sample_files import PSV, TXT, lines
from tests.support.story import Story, bundle, period, when


def write(path, text):
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(gzip.compress(text.encode()) if path.suffix == ".gz" else text.encode())
    return path


def assessed(source, *options):
    result = run("assess", source, "--json", "--at", when(0), *options)
    assert result.status == 0, result.err
    return json.loads(result.out)


def test_a_bundle_ndjson_and_gzip_give_one_assessment(tmp_path):
    resources = Story().in_shock().resources
    expected = assessed(write(tmp_path / "a.json", json.dumps(bundle(resources))))
    write(tmp_path / "b" / "Patient.NDJSON", "\ufeff" + lines(resources[:9], "\r\n\r\n"))
    write(tmp_path / "b" / "rest.ndjson.gz", lines(resources[9:]))
    assert expected["state"] == "septic-shock"
    assert assessed(tmp_path / "b") == expected


def test_bundles_in_one_folder_keep_their_own_medications(tmp_path):
    for id, drug in (("p", "Norepinephrine"), ("q", "Insulin")):
        story = (
            Story(id=id)
            .well()
            .infuse(medicationCodeableConcept=None, medicationReference={"reference": "Medication/1"})
        )
        story.resources.append({"resourceType": "Medication", "id": "1", "code": {"text": drug}})
        write(tmp_path / "in" / f"{id}.json", json.dumps(bundle(story.resources)))
    assert [assessed(tmp_path / "in", "--patient", id)["on_vasopressor"] for id in "pq"] == [True, False]
    assert "2 patients" in run("assess", tmp_path / "in").err


@pytest.mark.parametrize(
    "damaged",
    [
        lambda it: it[: len(it) // 2],
        lambda it: it[:-4],
        lambda it: it[:20] + bytes(50) + it[70:],
        lambda it: it[:-8] + bytes(4) + it[-4:],
        gzip.decompress,
    ],
    ids=["half", "no length", "overwritten", "checksum", "not zipped"],
)
def test_a_damaged_gzip_file_is_refused_and_not_read_in_part(tmp_path, damaged):
    source = write(tmp_path / "a.ndjson.gz", lines(Story().in_shock().resources))
    source.write_bytes(damaged(source.read_bytes()))
    result = run("assess", source)
    assert result.status == 1
    assert "a.ndjson.gz cannot be read" in result.err


def test_gzip_files_joined_end_to_end_are_read_to_the_last(tmp_path):
    resources, source = Story().in_shock().resources, tmp_path / "a.ndjson.gz"
    source.write_bytes(b"".join(gzip.compress(f"{lines(it)}\n".encode()) for it in (resources[:9], resources[9:])))
    assert assessed(source)["state"] == "septic-shock"


def test_a_broken_line_is_counted_and_the_rest_is_read(tmp_path):
    source = write(tmp_path / "a.ndjson", lines(Story().in_shock().resources) + '\n{"resourceType": "Obs')
    assert assessed(source)["state"] == "septic-shock"
    assert "1 line that" in run("timeline", source, "--out", tmp_path / "t.csv").err


def test_timeline_has_a_row_for_each_whole_hour_of_the_icu_stay(tmp_path):
    story = Story().septic().measure(-2.5, issued=-1.5, platelets=40)
    story.add("Encounter", id="icu", period=period(-5.5, -0.5), **{"class": {"code": "ACUTE"}})
    source = write(tmp_path / "a.json", json.dumps(bundle(story.resources)))
    columns = ("encounter_id", "time", "hour", "state", "sofa", "sofa_coagulation", "alert_sepsis")
    assert [tuple(row[it] for it in columns) for row in timeline(source, tmp_path)] == [
        ("icu", "2027-01-02T07:00:00Z", "0", "no-sepsis", "0", "", "0"),
        ("icu", "2027-01-02T08:00:00Z", "1", "no-sepsis", "2", "", "0"),
        ("icu", "2027-01-02T09:00:00Z", "2", "sepsis", "2", "", ""),
        ("icu", "2027-01-02T10:00:00Z", "3", "sepsis", "2", "", ""),
        ("icu", "2027-01-02T11:00:00Z", "4", "sepsis", "5", "3", ""),
    ]
    assert timeline(source, tmp_path, "--hindsight")[3]["sofa"] == "5"
    assert all(row["risk_sepsis"] for row in timeline(source, tmp_path, "--ungated"))


def test_an_id_stays_text_in_the_csv(tmp_path):
    source = write(tmp_path / "a.json", json.dumps(bundle(Story(-2, id="=1+1").vitals().resources)))
    assert timeline(source, tmp_path)[0]["patient_id"] == "'=1+1"


def test_physionet_2019(tmp_path):
    rows = timeline(write(tmp_path / "in" / "p01.psv", PSV).parent, tmp_path)
    assert [(it["patient_id"], it["hour"], it["sofa"], bool(it["risk_sepsis"])) for it in rows] == [
        ("p01", "3", "", False),
        ("p01", "4", "3", True),
    ]


@pytest.mark.parametrize(
    "saved",
    [
        PSV.replace("|", ";"),
        PSV.replace("|", "\t").replace("NaN", ""),
        PSV.lower().replace("\n", "\r\n\r\n"),
        "\ufeffExported stays\n\n" + PSV + "||||||||\n",
    ],
)
def test_a_record_as_a_spreadsheet_saves_it(tmp_path, saved):
    assert timeline(write(tmp_path / "a" / "p.psv", saved), tmp_path) == timeline(
        write(tmp_path / "b" / "p.psv", PSV), tmp_path
    )


def test_physionet_2012(tmp_path):
    write(tmp_path / "in" / "Outcomes-a.txt", "RecordID,SAPS-I\n1,6\n")
    rows = timeline(write(tmp_path / "in" / "132539.txt", TXT).parent, tmp_path)
    assert [(it["patient_id"], it["hour"], it["sofa_respiration"]) for it in rows] == [
        ("132539", "0", ""),
        ("132539", "1", ""),
        ("132539", "2", "3"),
    ]


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("p.psv", PSV.replace("38.4", "38,4"), "value 2 of data row 2 is not a number"),
        ("p.psv", PSV.replace("|4|", "|9|"), "ICULOS must count up"),
        ("p.psv", "", "no header"),
        ("1.txt", TXT.replace("01:10", "1.10"), "hours and minutes"),
        ("a.json", "{", "not valid UTF-8 JSON"),
        ("a.ndjson", "id,value\n1,2", "not NDJSON"),
        ("a.tar.xz", "", "unpack"),
    ],
)
def test_bad_input_names_its_cause_and_leaves_the_last_output_alone(tmp_path, name, text, cause):
    out = write(tmp_path / "t.csv", "yesterday's")
    result = run("timeline", write(tmp_path / "in" / name, text).parent, "--out", out)
    assert (result.status, cause in result.err, out.read_text()) == (1, True, "yesterday's")
