"""`export` against a server that goes wrong, and SOURCE `store`. tests/integration/test_export.py has the real one."""

import asyncio
import gzip
import json
import shutil
import stat
from functools import partial
from types import SimpleNamespace

import httpx
import pytest

from app.sources.fhir.bulk import line_check, operation
from app.sources.fhir.bulk.export_folder import ExportOptions, export_folder
from app.sources.fhir.client import requests as client
from app.sources.fhir.client.rate_limit import RateLimiter
from app.sources.fhir.search.parts import PARTS
from tests.support.command import run, timeline
from tests.support.service import EHR, FaultyEhr, Service, searchset
from tests.support.story import Story, coded, when
from tests.support.vendor_servers import outcome

FILES = "http://127.0.0.1:10"  # never dialled either
RESOURCES = Story(id="ann").septic().resources + Story(id="bob").well().resources
TYPES = sorted({it["resourceType"] for it in RESOURCES})


class BulkServer(FaultyEhr):
    def __init__(self, fault=lambda request: None, files=EHR, **manifest):
        super().__init__(RESOURCES, lambda request: fault(request) or self.bulk(request))
        output = [{"type": kind, "url": f"{files}/files/{kind}", "count": len(self.of(kind))} for kind in TYPES]
        self.manifest = {"transactionTime": when(0), "requiresAccessToken": True, "output": output} | manifest

    def lines(self, kind):
        return "".join(json.dumps(it) + "\n" for it in self.of(kind))

    def bulk(self, request):
        *_, parent, name = request.url.path.split("/")
        if name == "$export":
            return httpx.Response(202, headers={"Content-Location": f"{EHR}/job"})
        if name == "job":
            return httpx.Response(200, json=self.manifest)
        return httpx.Response(200, text=self.lines(name)) if parent == "files" else None


@pytest.fixture
def export(monkeypatch, tmp_path):
    """Runs the command against that server. `export.waits` is how long it would have slept."""
    monkeypatch.setenv("SEPSIS_CDS_FHIR_URL", EHR)
    monkeypatch.setenv("SEPSIS_CDS_FHIR_TOKEN", "secret-token")
    monkeypatch.setenv("SEPSIS_CDS_FHIR_REQUESTS_PER_SECOND", "1e6")
    pool, sleep, waits = client.connection_pool, asyncio.sleep, []

    async def skip_long_waits(seconds):
        if seconds >= operation.SHORTEST_POLL:
            waits.append(seconds)
        else:
            await sleep(seconds)

    monkeypatch.setattr(asyncio, "sleep", skip_long_waits)
    monkeypatch.setattr(RateLimiter, "pause", lambda self, seconds: None)
    monkeypatch.setattr(operation, "time", SimpleNamespace(monotonic=lambda: sum(waits)))

    def export(server, *options):
        monkeypatch.setattr(client, "connection_pool", partial(pool, transport=httpx.MockTransport(server)))
        return run("export", EHR, "--out", tmp_path / "out", *options)

    export.out, export.waits = tmp_path / "out", waits
    return export


def patients_in(folder):
    return {row["patient_id"] for row in timeline(folder, folder.parent)}


def refusal(folder):
    result = run("timeline", folder, "--out", folder.parent / "timeline.csv")
    assert result.status == 1
    return result.err


def at(path, response):
    return lambda request: response if request.url.path.endswith(path) else None


def test_an_export_is_private_asks_only_for_what_we_read_and_is_not_done_twice(export):
    server = BulkServer()
    assert export(server, "--group", "icu", "--since", "2020-01-01T00:00-05:00").status == 0
    kick_off = server.requests[0].url
    assert (kick_off.path, kick_off.params["_since"]) == ("/fhir/Group/icu/$export", "2020-01-01T05:00:00Z")
    assert {*PARTS, "Medication"} == set(kick_off.params["_type"].split(","))
    assert server.requests[-1].method == "DELETE"
    assert {stat.S_IMODE(it.stat().st_mode) for it in (export.out, *export.out.iterdir())} == {0o700, 0o600}
    assert "secret-token" not in (export.out / "export.state").read_text()
    assert "only what changed since" in run("timeline", export.out, "--out", export.out.parent / "t.csv").err

    again = BulkServer()
    assert export(again, "--group", "icu", "--since", "2020-01-01T05:00Z").status == 0
    assert again.requests == []
    assert "other options" in export(again).err


class Broken(httpx.AsyncByteStream):
    async def __aiter__(self):
        yield BulkServer().lines("Observation")[:5000].encode()
        raise httpx.ReadError("reset")


@pytest.mark.parametrize(
    "respond",
    [
        lambda complete: httpx.Response(200, stream=Broken()),
        lambda complete: httpx.Response(200, text=complete[:-40]),
        lambda complete: httpx.Response(200, text=complete.split("\n", 1)[1]),
        lambda complete: httpx.Response(200, text="<html>Sign in</html>\n" * 1000),
        lambda complete: httpx.Response(401),
    ],
    ids=["reset", "cut in a line", "a line short", "a login page", "token expired"],
)
def test_a_file_that_fails_leaves_nothing_that_passes_for_complete_and_the_next_run_resumes(export, respond):
    complete = BulkServer().lines("Observation")
    result = export(BulkServer(lambda it: respond(complete) if it.url.path.endswith("/Observation") else None))
    assert (result.status, "same command again" in result.err) == (1, True)
    assert not list(export.out.glob("*Observation*"))
    assert "unfinished export" in refusal(export.out)

    server = BulkServer()
    assert export(server).status == 0
    assert (server.asked("$export"), server.asked("files/Encounter")) == ([], [])
    assert patients_in(export.out) == {"ann", "bob"}


@pytest.mark.parametrize(("count", "status"), [({}, 1), ({"count": 0}, 0)], ids=["no count", "listed as empty"])
def test_an_empty_file_makes_the_export_incomplete_unless_it_is_listed_as_empty(export, count, status):
    server = BulkServer()
    server.manifest["output"] += [{"type": "Procedure", "url": f"{EHR}/files/nothing"} | count]
    result = export(server)
    assert (result.status, "sent nothing for its Procedure files" in result.err) == (status, status == 1)


def test_a_file_that_arrives_empty_once_is_downloaded_again(export):
    responses = [httpx.Response(200)]
    server = BulkServer(lambda it: responses.pop() if responses and it.url.path.endswith("/Observation") else None)
    for file in server.manifest["output"]:
        del file["count"]
    assert export(server).status == 0
    assert "sepsis" in {row["state"] for row in timeline(export.out, export.out.parent)}


class Dripping(httpx.AsyncByteStream):
    async def __aiter__(self):
        for _ in range(100):
            yield b" "
            await asyncio.sleep(0.01)


@pytest.mark.parametrize("path", ["/job", "/files/Observation"])
def test_a_response_that_drips_has_a_deadline(export, monkeypatch, path):
    monkeypatch.setattr("app.sources.server.BATCH_TIMEOUT", 0.1)
    server = BulkServer(lambda it: httpx.Response(200, stream=Dripping()) if it.url.path.endswith(path) else None)
    assert "did not answer in time" in export(server).err
    assert not list(export.out.glob("*Observation*"))


def test_a_long_file_may_take_longer_than_the_deadline_while_it_keeps_coming(export, monkeypatch):
    async def steady():
        for _ in range(15):
            yield b" " * (2**20 - 1) + b"\n"
            await asyncio.sleep(0.1)
        yield BulkServer().lines("Observation").encode()

    monkeypatch.setattr("app.sources.server.BATCH_TIMEOUT", 1)
    server = BulkServer(at("/files/Observation", httpx.Response(200, content=steady())))
    assert (export(server).status, len(server.asked("files/Observation"))) == (0, 1)


def test_a_job_that_never_finishes_is_left_for_the_next_run(export, monkeypatch):
    monkeypatch.setattr(operation, "LONGEST_JOB_DAYS", 0.1)
    waiting = httpx.Response(202, headers={"Retry-After": "600"})
    assert "not ready after 0.1 days" in export(BulkServer(at("job", waiting))).err
    server = BulkServer()
    assert (export(server).status, server.asked("$export")) == (0, [])


def test_a_line_past_the_limit_stops_the_download(export, monkeypatch):
    monkeypatch.setattr(line_check, "MAX_PAGE_BYTES", 1000)
    assert "limit of 1,000 bytes" in export(BulkServer(at("/Observation", httpx.Response(200, text="x" * 2000)))).err


def test_an_expired_job_is_begun_anew_and_its_files_are_not_mixed_in(export):
    export(BulkServer(at("files/Patient", httpx.Response(403))))
    old = set(export.out.glob("*.gz"))
    assert "expired" in export(BulkServer(at("job", httpx.Response(404)))).err
    assert export(BulkServer(transactionTime=when(1))).status == 0
    assert old
    assert not old & set(export.out.glob("*.gz"))


def test_a_long_retry_after_is_worked_up_to_and_a_429_is_obeyed(export):
    responses = [httpx.Response(202, headers={"Retry-After": "120"})] * 40
    responses += [httpx.Response(429, headers={"Retry-After": wait}) for wait in ("45", "86400")]
    assert export(BulkServer(lambda it: responses.pop(0) if responses and "job" in it.url.path else None)).status == 0
    assert (export.waits[0], export.waits[-4:]) == (1, [120, 120, 45, 600])


def test_error_files_bar_the_export_until_they_are_accepted_and_are_then_still_mentioned(export):
    note = {"resourceType": "OperationOutcome", "issue": [{"severity": "error", "code": "exception"}]}
    errors = [{"type": "OperationOutcome", "url": f"{EHR}/files/errors"}]
    server = BulkServer(at("errors", httpx.Response(200, json=note)), error=errors)
    assert export(server).status == 1
    assert "--accept-errors" in refusal(export.out)
    assert export(server, "--accept-errors").status == 0
    assert "incomplete export" in run("timeline", export.out, "--out", export.out.parent / "t.csv").err
    assert "cannot-assess" not in {row["state"] for row in timeline(export.out, export.out.parent)}


@pytest.mark.parametrize(
    ("issue", "status"),
    [
        ({"severity": "information", "code": "informational", "diagnostics": "Export done"}, 0),
        (outcome("4101")["issue"][0], 0),
        ({"severity": "warning", "code": "not-supported", "diagnostics": "Observation was skipped"}, 1),
        (outcome("4134", "information", "informational")["issue"][0], 1),
    ],
)
def test_an_error_file_is_judged_by_what_it_says(export, issue, status):
    errors = [{"type": "OperationOutcome", "url": f"{EHR}/files/errors"}]
    response = httpx.Response(200, json={"resourceType": "OperationOutcome", "issue": [issue]})
    assert export(BulkServer(at("errors", response), error=errors)).status == status


class NarrowExport(BulkServer):
    """As Oracle: four types cannot be exported, and two of those have no search either."""

    REFUSED = frozenset(["MedicationAdministration", "ServiceRequest", "Specimen", "Medication"])

    def __init__(self, story, fault=lambda request: None):
        super().__init__(fault)
        self.resources = story.resources
        kinds = {it["resourceType"] for it in story.resources} - self.REFUSED
        self.manifest["output"] = [{"type": kind, "url": f"{EHR}/files/{kind}"} for kind in sorted(kinds)]

    def bulk(self, request):
        unsearchable = request.url.path.endswith(("/Specimen", "/Medication"))
        if unsearchable or self.REFUSED & set(request.url.params.get("_type", "").split(",")):
            return httpx.Response(400)
        return super().bulk(request)


@pytest.mark.parametrize("profile", ["oracle", "hapi"])
def test_the_types_that_an_export_refuses_are_filled_in_by_search(export, monkeypatch, tmp_path, profile):
    monkeypatch.setenv("SEPSIS_CDS_FHIR_PROFILE", profile)
    story = Story().in_shock()
    story.add("Specimen", id="gas", type={"text": "Venous blood"})
    gas = {"code": coded("11556-8"), "valueQuantity": {"value": 39, "unit": "mmHg"}, "effectiveDateTime": when(-1)}
    story.add("Observation", specimen={"reference": "Specimen/gas"}, **gas)
    (tmp_path / "whole.json").write_text(json.dumps(searchset(story.resources)))

    assert export(NarrowExport(story, at("/ServiceRequest", httpx.Response(401))), "--group", "icu").status == 1
    assert "unfinished export" in refusal(export.out)
    server = NarrowExport(story)
    assert export(server, "--group", "icu").status == 0
    assert (server.asked("$export"), server.asked("Specimen/gas")) == ([], [])
    assert timeline(export.out, tmp_path) == timeline(tmp_path / "whole.json", tmp_path)
    assert any(b"Venous blood" in gzip.decompress(file.read_bytes()) for file in export.out.glob("*.gz"))


def test_specimens_that_we_may_not_search_for_make_the_export_incomplete(export):
    result = export(NarrowExport(Story().in_shock(), at("/Specimen", httpx.Response(403))), "--group", "icu")
    assert (result.status, "Specimen is forbidden" in result.err) == (1, True)


@pytest.mark.parametrize("by_redirect", [False, True])
def test_files_are_fetched_only_from_a_configured_origin_and_without_the_token(export, monkeypatch, by_redirect):
    def redirect(request):
        moved = request.url.port == 9 and "files" in request.url.path
        return httpx.Response(307, headers={"Location": f"{FILES}{request.url.path}"}) if moved else None

    server = BulkServer(redirect) if by_redirect else BulkServer(files=FILES)
    assert "fhir_origins" in export(server).err
    assert server.asked(FILES) == []
    monkeypatch.setenv("SEPSIS_CDS_FHIR_ORIGINS", FILES)
    assert export(server).status == 0
    assert {(it.url.port, "authorization" in it.headers) for it in server.requests} == {(9, True), (10, False)}


def test_a_folder_in_use_is_left_alone(export):
    export.out.mkdir()
    (export.out / "notes.txt").write_text("mine")
    assert "not empty" in export(BulkServer()).err
    (export.out / "notes.txt").unlink()
    with export_folder(export.out, ExportOptions(EHR, [])):
        assert "Another export" in export(BulkServer()).err


def test_without_bulk_data_the_same_folder_takes_a_search_and_a_refused_patient_is_tried_again(export):
    assert "--by-search" in export(BulkServer(at("$export", httpx.Response(404)))).err

    def refuse(request):
        return httpx.Response(403) if "Procedure" in request.url.path and "bob" in str(request.url) else None

    result = export(FaultyEhr(RESOURCES, refuse), "--by-search")
    assert (result.status, "1 of 2 patients were left out" in result.err, "bob" in result.err) == (1, True, False)
    assert "incomplete export" in refusal(export.out)
    server = FaultyEhr(RESOURCES)
    assert export(server, "--by-search").status == 0
    assert server.asked("ann") == []
    assert patients_in(export.out) == {"ann", "bob"}


def test_a_patient_is_fetched_again_after_a_failure_and_a_server_that_stays_down_stops_the_export(export):
    failures = [httpx.Response(503, headers={"Retry-After": "6"})]  # too long a wait for the request itself
    server = FaultyEhr(RESOURCES, lambda it: failures.pop() if failures and "Procedure" in it.url.path else None)
    assert (export(server, "--by-search").status, len(server.asked("Procedure"))) == (0, 3)

    shutil.rmtree(export.out)
    many = [resource for number in range(9) for resource in Story(id=f"p{number}").resources]
    down = FaultyEhr(many, at("/Procedure", httpx.Response(503, headers={"Retry-After": "6"})))
    assert "stopped: the server answered 503" in export(down, "--by-search").err


def test_a_server_that_indents_its_json_is_exported_a_resource_a_line(export, tmp_path):
    plain = FaultyEhr(RESOURCES)
    indenting = FaultyEhr([], lambda it: httpx.Response(200, text=json.dumps(plain(it).json(), indent=2)))
    assert export(indenting, "--by-search").status == 0
    assert "sepsis" in {row["state"] for row in timeline(export.out, tmp_path)}


def test_a_list_of_patients_that_the_server_cut_short_is_not_taken_for_all(export):
    note = {"resourceType": "OperationOutcome", "issue": [{"severity": "warning", "code": "too-costly"}]}
    result = export(FaultyEhr(RESOURCES, at("/Patient", searchset([RESOURCES[0], note]))), "--by-search")
    assert (result.status, "withheld" in result.err) == (1, True)


@pytest.mark.usefixtures("each_database")
def test_the_store_gives_the_admission_it_watched_after_discharge_and_no_other(tmp_path, monkeypatch):
    assert "./store" in run("timeline", "store", "--out", tmp_path / "t.csv").err
    story = Story().in_shock()
    monkeypatch.chdir(tmp_path)
    (tmp_path / "store").mkdir()
    (tmp_path / "store" / "p.json").write_text(json.dumps(searchset(story.resources)))
    expected = timeline("./store", tmp_path)
    story.add("Encounter", status="finished", period={"start": when(-900), "end": when(-800)})

    service = Service(FaultyEhr(story.resources))
    service.request("PUT", "/v1/census", json={"patients": ["p"]})
    service.poll()
    assert "1 of 1 patients are still in the unit" in run("timeline", "store", "--out", tmp_path / "t.csv").err
    service.request("PUT", "/v1/census", json={"patients": []})
    assert timeline("store", tmp_path) == expected
    assert json.loads(run("assess", "store", "--at", when(0), "--json").out)["state"] == "septic-shock"
