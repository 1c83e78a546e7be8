"""Files as people save them are read, and one that cannot be read is named."""

import gzip
import io
import json
import zipfile

import pytest

from app.chart.doubts import Reason
from app.errors import InputError
from app.sources import compression, data_files
from app.sources.data_files import files_in
from app.sources.files import FileSource
from tests.support.command import run
from tests.support.feeds import contents
from tests.support.sample_files import PSV, TXT, lines
from tests.support.service import EHR, searchset
from tests.support.story import TERMINOLOGY, Story, bundle, when

RESOURCES = Story().in_shock().resources
LABS = [resource for resource in RESOURCES if resource["resourceType"] == "Observation"]
REST = [resource for resource in RESOURCES if resource not in LABS]


def zipped(members):
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return packed.getvalue()


def folder_of(folder, files):
    folder.mkdir()
    for name, content in files.items():
        text = content if isinstance(content, str | bytes) else json.dumps(content)
        (folder / name).write_bytes(text.encode() if isinstance(text, str) else text)
    return folder


def chart_with(tmp_path, files, name="in"):
    return FileSource(folder_of(tmp_path / name, {"rest.ndjson": lines(REST)} | files), TERMINOLOGY).chart("p")


def pages(own_address=True, **more):
    address = [f"{EHR}/Observation?patient=p&page={number}" for number in range(3)]
    following = [f"https://proxy.example/Observation?page={number}&patient=p" for number in (1, 2)] + [None]
    return {
        f"page{number}.json": searchset(LABS[number::3], following[number], address[number] if own_address else None)
        | more
        for number in range(3)
    }


def without(files, name):
    return {other: content for other, content in files.items() if other != name}


def manifest(count):
    return {"transactionTime": when(0), "output": [{"type": "Observation", "url": "x", "count": count}], "error": []}


COMPLETE = {
    "zip": {"labs.ndjson.zip": zipped({"labs.ndjson": lines(LABS), "__MACOSX/._labs.ndjson": "\0"})},
    "gzip in a zip": {"all.ZIP": zipped({"a/labs.ndjson.gz": gzip.compress(lines(LABS).encode())})},
    "NDJSON named .json": {"labs.json": lines(LABS)},
    "an array": {"labs.json": LABS},
    "an indented array named .ndjson": {"labs.ndjson": json.dumps(LABS, indent=2)},
    "an indented Bundle named .ndjson": {"labs.ndjson": json.dumps(bundle(LABS), indent=2)},
    "a resource a file": {f"{number}.json": lab for number, lab in enumerate(LABS)},
    "a title": {"labs.ndjson": "Exported on Monday\n" + lines(LABS)},
    "a manifest": {"labs.ndjson": lines(LABS), "manifest.json": manifest(len(LABS))},
    "linked pages": pages(),
    "pages with no address": pages(own_address=False),
    "pages with a total": pages(own_address=False, total=len(LABS)),
    "an array of pages": {"pages.json": list(pages().values())},
    "a page a line": {"pages.ndjson": lines(pages().values())},
    "other files": {
        "labs.ndjson": lines(LABS),
        "README.md": '"resourceType"',
        "package.json": {"name": "x"},
        "labs.ndjson.sha256": "0",
        "infection_times.csv": "patient_id,time",
        "Claim.ndjson": '{"resourceType": "Claim"}\n{"resourceType": "Claim", "i',
        "Procedure.ndjson": "",
    },
}


@pytest.mark.parametrize("files", COMPLETE.values(), ids=COMPLETE)
def test_every_way_of_saving_gives_the_same_chart(tmp_path, files):
    assert contents(chart_with(tmp_path, files)) == contents(
        chart_with(tmp_path, {"labs.ndjson": lines(LABS)}, "plain")
    )


INCOMPLETE = {
    "a cut last line": ({"labs.ndjson": lines(LABS)[:-30]}, "labs.ndjson"),
    "a cut member": ({"a.zip": zipped({"labs.ndjson": lines(LABS)[:-300]})}, "labs.ndjson in a.zip"),
    "a broken line": ({"labs.ndjson": lines(LABS).replace('"code":', '"code"', 1)}, "labs.ndjson"),
    "another archive": ({"labs.tar.xz": "x"}, "labs.tar.xz"),
    "a zip in a zip": ({"a.zip": zipped({"b.zip": zipped({})})}, "b.zip in a.zip"),
    "a half-done download": ({"labs.ndjson.part": lines(LABS)}, "labs.ndjson.part"),
    "no suffix": ({"download": lines(LABS)}, "download"),
    "XML": ({"more.xml": '<Bundle xmlns="http://hl7.org/fhir"/>'}, "more.xml"),
    "a table": ({"Labs.csv": "a,b"}, "Labs.csv"),
    "a listed file is missing": ({"manifest.json": manifest(0)}, "manifest.json"),
    "listed lines are missing": ({"labs.ndjson": lines(LABS[1:]), "m.json": manifest(len(LABS))}, "m.json"),
    "no last page": (without(pages(), "page2.json"), "page1.json"),
    "no middle page": (without(pages(), "page1.json"), "page0.json"),
    "short of the total": (without(pages(False, total=len(LABS)), "page1.json"), "page0.json"),
}


@pytest.mark.parametrize(("files", "named"), INCOMPLETE.values(), ids=INCOMPLETE)
def test_what_is_not_read_is_a_doubt_that_names_the_file(tmp_path, files, named):
    assert [named in gap.detail for gap in chart_with(tmp_path, files).gaps] == [True]


def test_an_unread_file_is_named_on_the_card_and_by_timeline(tmp_path):
    folder = folder_of(tmp_path / "in", {"a.ndjson": lines(Story().well().resources), "labs.7z": "x"})
    assert "labs.7z" in run("assess", folder, "--at", when(0)).out
    assert "labs.7z" in run("timeline", folder, "--out", tmp_path / "t.csv").err


def test_a_broken_line_troubles_only_the_patient_that_it_names_but_a_cut_troubles_all(tmp_path):
    other = Story(id="q").well().resources
    broken = json.dumps(LABS[0])[:-1]
    for name, parts, troubled in (
        ("middle", [broken, lines(other)], ["p"]),
        ("end", [lines(other), broken], ["p", "q"]),
    ):
        folder = folder_of(tmp_path / name, {"a.ndjson": "\n".join([lines(REST), *parts])})
        source = FileSource(folder, TERMINOLOGY)
        reasons = {patient: [gap.reason for gap in source.chart(patient).gaps] for patient in source.patient_ids()}
        assert [patient for patient in reasons if reasons[patient] == [Reason.UNREADABLE_FILE]] == troubled


@pytest.mark.parametrize(("name", "text"), [("p1.psv", PSV), ("1.txt", TXT)])
def test_physionet_records_may_be_compressed(tmp_path, name, text):
    saved = [{name: text}, {f"{name}.gz": gzip.compress(text.encode())}, {"set.zip": zipped({f"set/{name}": text})}]
    sources = [FileSource(folder_of(tmp_path / str(number), files), TERMINOLOGY) for number, files in enumerate(saved)]
    assert len({contents(source.chart(name.partition(".")[0])) for source in sources}) == 1


@pytest.mark.parametrize("name", ["a.ndjson.gz", "a.json.gz", "a.psv.gz", "a.zip"])
def test_a_file_that_expands_hugely_is_refused(tmp_path, monkeypatch, name):
    monkeypatch.setattr(compression, "ALWAYS_ALLOWED_BYTES", 1000)
    spaces = b" " * 2**21
    folder = folder_of(tmp_path / "in", {name: zipped({"a.json": spaces}) if "zip" in name else gzip.compress(spaces)})
    with pytest.raises(InputError, match="expands to over 250 times"):
        FileSource(folder, TERMINOLOGY).chart("a")


def test_a_document_over_the_limit_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(data_files, "MAX_DOCUMENT_BYTES", 1000)
    with pytest.raises(InputError, match="in one piece"):
        chart_with(tmp_path, {"labs.json": json.dumps(LABS, indent=1)})


def test_a_damaged_zip_is_named(tmp_path):
    with pytest.raises(InputError, match=r"labs\.zip cannot be read"):
        chart_with(tmp_path, {"labs.zip": zipped({"labs.ndjson": lines(LABS)})[:-30]})


def test_a_linked_folder_is_read_once(tmp_path):
    for name in ("source", "elsewhere"):
        (tmp_path / name).mkdir()
    (tmp_path / "elsewhere/labs.ndjson").touch()
    (tmp_path / "source/more").symlink_to(tmp_path / "elsewhere")
    (tmp_path / "elsewhere/back").symlink_to(tmp_path / "source")
    assert [file.name for file in files_in(tmp_path / "source")] == ["labs.ndjson"]


@pytest.mark.parametrize(
    ("name", "content", "is_doubted"),
    [
        ("MedicationAdministration.ndjson", b"", True),
        ("1.Observation.jsonl", b"\xef\xbb\xbf\r\n", True),
        ("part-7.ndjson.gz", b"", True),
        ("export.zip", zipped({"Specimen.ndjson.gz": b""}), True),
        ("Specimen.ndjson.gz", gzip.compress(b""), False),
        ("Immunization.000.ndjson", b"", False),
        ("Condition.ndjson", b"", False),
        ("errors.ndjson", b"", False),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_empty_file_may_be_a_failed_download(tmp_path, name, content, is_doubted):
    chart = chart_with(tmp_path, {"labs.ndjson": lines(LABS), name: content})
    assert ["is empty" in gap.detail for gap in chart.gaps] == ([True] if is_doubted else [])
