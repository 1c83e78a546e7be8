"""A new file format takes one module and one registration. This one is a CSV file of measurements."""

import csv
import json
from types import SimpleNamespace

from app.sources import formats
from app.sources.fhir.read.decoding import decode
from app.sources.fhir.read.reader import read_chart
from app.sources.fhir.read.record import Records
from tests.support.command import run, timeline

WARD = """patient,born,time,loinc,value,unit
p,1960-05-01,2027-01-02T05:00:00Z,8867-4,124,/min
p,1960-05-01,2027-01-02T05:00:00Z,8310-5,102.2,[degF]
p,1960-05-01,2027-01-02T05:00:00Z,2524-7,4.5,furlongs
"""


class MeasurementsCsv:
    unreadable_lines = 0
    caveats = ("This format has no drugs.",)

    def __init__(self, path, terminology):
        self._terminology, self._records = terminology, Records()
        with path.open(encoding="utf-8-sig", newline="") as stream:
            for row in csv.DictReader(stream):
                for resource in resources_in(row):
                    self._records.add(decode(json.dumps(resource).encode()))

    def patient_ids(self):
        return self._records.patient_ids()

    def chart(self, patient_id, at=None):
        return read_chart(self._records.of(patient_id, alone=False), self._terminology)


def resources_in(row):
    yield {"resourceType": "Patient", "id": row["patient"], "birthDate": row["born"]}
    yield {
        "resourceType": "Observation",
        "status": "final",
        "subject": {"reference": f"Patient/{row['patient']}"},
        "code": {"coding": [{"system": "http://loinc.org", "code": row["loinc"]}]},
        "effectiveDateTime": row["time"],
        "valueQuantity": {"value": float(row["value"]), "code": row["unit"]},
    }


def test_the_commands_read_a_format_once_it_is_registered(tmp_path, monkeypatch):
    module = SimpleNamespace(recognises=lambda path: path.suffix == ".ward", open_source=MeasurementsCsv)
    monkeypatch.setattr(formats, "FORMATS", [*formats.FORMATS, module])
    source = tmp_path / "north.ward"
    source.write_text(WARD)

    assessment = json.loads(run("assess", source, "--at", "2027-01-02T05:30:00Z", "--json").out)
    assert assessment["values"]["temperature"]["value"] == 39
    assert [(doubt["reason"], doubt["concepts"]) for doubt in assessment["doubts"]] == [("unknown-unit", ["lactate"])]
    assert timeline(source, tmp_path)[-1]["sirs"] == "2"
    checked = run("check", source, "--out", tmp_path / "draft.toml")
    assert "This format has no drugs." in checked.err
    assert "Find out where these are charted" in checked.out
