"""Faults that give no error code, each against a real `serve`. The waits allow for a very busy machine."""

import os
import sqlite3
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from itertools import count

import httpx
import pytest

from tests.conftest import require
from tests.support.fleet import UNIT, Fleet, admitted_now, eventually, in_shock_now
from tests.support.standin import StandIn
from tests.support.story import bundle

HOOK = "/cds-services/sepsis-risk"
PROMPTLY = 6  # seconds; under the 10 that a wait for the database takes


class Hospital:
    def __init__(self, ehr, fleet, server):
        self.ehr, self.fleet, self.server, self._numbers = ehr, fleet, server, count()

    def bed(self, id):
        return next(
            (it for it in self.fleet.call("GET", "/v1/census").json()["patients"] if it["patient_id"] == id), {}
        )

    def admit(self):
        """Return the id of a new patient in shock, once they have their alert."""
        id = f"secret-{next(self._numbers)}"
        self.ehr.add(in_shock_now(id).resources)
        eventually(lambda: self.bed(id).get("alert"))
        return id

    def alerts(self, id):
        return self.fleet.call("GET", f"/v1/alerts?closed=true&patient={id}").json()["alerts"]

    def faults(self):
        return {it["topic"] for it in self.fleet.call("GET", "/v1/alerts").json()["alerts"] if not it["patient_id"]}

    def cards(self, id, timeout=PROMPTLY, **fields):
        call = {"hook": "patient-view", "hookInstance": "1", "context": {"patientId": id}, **fields}
        return self.fleet.call("POST", HOOK, json=call, timeout=timeout).json()["cards"]

    def readiness(self):
        return httpx.get(f"http://127.0.0.1:{self.fleet.ports[0]}/ready", timeout=30).status_code

    def alarms(self):
        return [it["event"] for it in self.ehr.deliveries if it["alert"]["topic"] == "databasefault"]

    def assert_card_is_prompt_and_recorded_later(self, fault):
        id = f"secret-{next(self._numbers)}"
        with fault:
            (card,) = self.cards(id, prefetch={"all": bundle(in_shock_now(id).resources)})
        assert card["indicator"] == "critical"
        (entry,) = eventually(lambda: self.fleet.call("GET", f"/v1/patients/{id}/history").json()["history"])
        assert [shown["card"]["uuid"] for shown in entry["cards"]] == [card["uuid"]]


@contextmanager
def running(folder, **settings):
    ehr = StandIn()
    with ehr.serving() as origin:
        settings |= {"fhir_url": f"{origin}/fhir", "webhook_url": f"{origin}/webhook", "webhook_secret": "s" * 16}
        with Fleet(folder, 1, 0, poll_seconds=0.5, fhir_requests_per_second=1000, **settings) as fleet:
            fleet.wait_until_up()
            yield Hospital(ehr, fleet, f"{origin}/fhir")


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    require(sys.platform == "linux", "needs Linux, to limit and measure another process")
    settings = {"census_locations": f"{UNIT},mciu", "fhir_timeout": 2, "hook_deadline_seconds": 2}
    with running(tmp_path_factory.mktemp("serve"), **settings) as hospital:
        hospital.patient = hospital.admit()
        yield hospital


@pytest.fixture
def hospital(shared):
    yield shared
    shared.ehr.emptied, shared.ehr.misbehaviour = set(), lambda request: None


def test_a_misspelt_location_is_reported_at_once(hospital):
    eventually(lambda: "censusunknown" in hospital.faults())
    assert "mciu" in hospital.fleet.log.read_text()


@pytest.mark.parametrize("kind", ["Observation", "MedicationAdministration"])
def test_an_empty_answer_withdraws_nothing(hospital, kind):
    id = hospital.patient
    hospital.ehr.emptied = {kind}
    eventually(lambda: "now missing" in str(hospital.bed(id)["cannot_assess"]))
    assert hospital.bed(id)["state"] == "septic-shock"
    hospital.ehr.emptied = set()
    eventually(lambda: not hospital.bed(id)["cannot_assess"])
    assert [alert["closed_as"] for alert in hospital.alerts(id)] == [None]


def test_comfort_care_outlasts_an_empty_census_and_holds_for_a_hook_that_names_no_server(hospital):
    id = hospital.admit()
    (alert,) = hospital.alerts(id)
    hospital.fleet.call("POST", f"/v1/alerts/{alert['id']}/override", json={"reason": "comfort-care"})
    hospital.ehr.emptied = {"census"}
    eventually(lambda: "censusdropped" in hospital.faults())
    assert hospital.bed(id)["missing_since"]
    hospital.ehr.emptied = set()
    eventually(lambda: "censusdropped" not in hospital.faults())

    for fields in ({}, {"prefetch": {"all": bundle(in_shock_now(id).resources)}}):
        assert {card["indicator"] for card in hospital.cards(id, **fields)} <= {"info"}
    every = hospital.fleet.call("GET", "/v1/alerts?closed=true").json()["alerts"]
    assert [(it["reason"], it["closed_as"]) for it in every if it["patient_id"] == id] == [("comfort-care", None)]


def test_polling_goes_on_when_the_clock_steps_back(hospital):
    with hospital.fleet.clock_stepped_back():
        eventually(lambda: "clockstepped" in hospital.faults())
        assert hospital.bed(hospital.admit())["state"] == "septic-shock"
    eventually(lambda: "clockstepped" not in hospital.faults())


@pytest.mark.parametrize("how", ["drip", "pages"])
def test_an_ehr_that_never_finishes_costs_no_deadline(hospital, how):
    hospital.ehr.misbehaviour = lambda request: how
    server, address = hospital.server, f"http://127.0.0.1:{hospital.fleet.ports[0]}"
    with ThreadPoolExecutor() as pool:
        rest = pool.submit(httpx.get, f"{address}/v1/patients/x/assessment", timeout=30) if how == "drip" else None
        (polled,), (unpolled,) = (hospital.cards(id, fhirServer=server) for id in (hospital.patient, "stranger"))
    assert (polled["indicator"], "From the stored chart, last read in full" in polled["detail"]) == ("critical", True)
    assert "cannot be assessed" in unpolled["summary"]
    assert rest is None or rest.result().status_code == 502


def test_a_locked_database_delays_the_record_and_not_the_card(hospital):
    hospital.assert_card_is_prompt_and_recorded_later(hospital.fleet.sqlite_locked())


def test_long_bodies_and_answers_take_bounded_memory(hospital):
    before, fleet = hospital.fleet.peak_megabytes(), hospital.fleet

    def post(start, megabyte, count, end):
        pieces = [b'{"resourceType":"Bundle",' + start, *[megabyte] * count, end]
        length = {"Content-Length": str(sum(map(len, pieces)))}
        url = f"http://127.0.0.1:{fleet.ports[0]}/v1/assessments"
        return httpx.post(url, content=iter(pieces), headers=length, timeout=120)

    assert post(b'"entry":[', b"{}," * 333_333, 135, b"{}]}").status_code == 413

    hospital.ehr.misbehaviour = lambda request: "bomb" if b"stranger" in request else None
    assert "cannot be assessed" in hospital.cards("stranger", fhirServer=hospital.server)[0]["summary"]

    with ThreadPoolExecutor() as pool:
        answers = [pool.submit(post, b'"note":"', b"x" * 10**6, 140, b'"}') for _ in range(4)]
        assert hospital.cards(hospital.patient, fhirServer=hospital.server)[0]["indicator"] == "critical"
    assert all("holds 0 patients" in answer.result().json()["detail"] for answer in answers)
    assert fleet.peak_megabytes() - before < 400


def test_a_full_disk_fails_readiness_and_raises_the_alarm_without_the_database(hospital):
    hospital.ehr.deliveries.clear()
    with hospital.fleet.disk_full():
        eventually(lambda: hospital.alarms() == ["raised"])
        assert hospital.readiness() == 503
        assert "sepsis_cds_database_healthy 0.0" in hospital.fleet.call("GET", "/metrics").text
        assert hospital.cards(hospital.patient, fhirServer=hospital.server)[0]["indicator"] == "critical"
    eventually(lambda: hospital.alarms() == ["raised", "closed"] and hospital.readiness() == 200)


def test_a_corrupt_table_raises_the_alarm_and_then_sigterm_ends_the_process_though_the_ehr_drips(hospital):
    """This is the last to use the shared process."""
    fleet = hospital.fleet
    hospital.ehr.deliveries.clear()
    with closing(sqlite3.connect(fleet.sqlite_file, timeout=60)) as connection:
        eventually(lambda: connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0] == 0)
        (page,) = connection.execute("SELECT rootpage FROM sqlite_master WHERE name = 'feedback'").fetchone()
        (size,) = connection.execute("PRAGMA page_size").fetchone()
    with fleet.sqlite_file.open("r+b") as file:
        os.pwrite(file.fileno(), b"\xff" * size, (page - 1) * size)
    eventually(lambda: hospital.alarms() == ["raised"])
    assert hospital.readiness() == 503

    hospital.ehr.misbehaviour = lambda request: "drip"
    time.sleep(1)
    fleet.processes[0].terminate()
    fleet.processes[0].wait(30)


def test_a_frozen_postgresql_delays_the_record_and_not_the_card(postgresql, tmp_path):
    with running(tmp_path, database_url=postgresql.new_database()) as hospital:
        hospital.assert_card_is_prompt_and_recorded_later(postgresql.frozen())


def test_patients_and_a_census_that_drip_starve_nobody(tmp_path):
    """No request times out while this runs, so a slot that was waited for would never come."""
    with running(tmp_path, census_locations=UNIT, fhir_timeout=600) as hospital:
        ehr = hospital.ehr
        ehr.misbehaviour = lambda request: "drip" if b"slow" in request and b"location" not in request else None
        ehr.add(admitted_now("template").resources, [f"slow-{number}" for number in range(40)])
        id = hospital.admit()
        ehr.misbehaviour = lambda request: "drip" if b"slow" in request or b"location" in request else None
        ehr.polls.clear()
        eventually(lambda: sum(polled == id for _, polled in ehr.polls) >= 3)
        ehr.misbehaviour = lambda request: None
