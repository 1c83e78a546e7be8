"""Real processes. benchmarks/ordeal.py puts them through much more of the same."""

import json
import time
from collections import Counter

import pytest

from tests.support.fleet import Fleet, admitted_now, eventually
from tests.support.ordeal import ordeal
from tests.support.service import EHR
from tests.support.standin import StandIn


def test_two_replicas_and_two_workers_poll_each_patient_once_a_cycle(postgresql, tmp_path):
    ehr, ids, every = StandIn(), [f"secret-{number}" for number in range(45)], 4
    ehr.add(admitted_now("template").resources, ids)
    settings = {"database_url": postgresql.new_database(), "poll_seconds": every, "fhir_requests_per_second": 1000}
    with ehr.serving() as origin, Fleet(tmp_path, 2, 2, fhir_url=f"{origin}/fhir", **settings) as fleet:
        fleet.wait_until_up()
        fleet.call("PUT", "/v1/census", json={"patients": ids})
        eventually(lambda: all(it["assessed_at"] for it in fleet.call("GET", "/v1/census", 1).json()["patients"]))
        first = time.time() // every + 2
        time.sleep((first + 3) * every - time.time())
        for process in fleet.processes:
            process.terminate()
        assert [process.wait(30) for process in fleet.processes[2:]] == [0, 0]
    polls = Counter((moment // every - first, id) for moment, id in ehr.polls if first <= moment // every < first + 3)
    assert polls == {(cycle, id): 1 for cycle in range(3) for id in ids}
    logged = fleet.log.read_text()
    assert all(json.loads(line)["event"] != "crash" for line in logged.splitlines())


def test_a_replica_and_a_worker_that_start_before_the_database_wait_for_it(postgresql, tmp_path):
    settings = {"database_url": postgresql.new_database(), "fhir_url": EHR}
    postgresql.crash()
    with Fleet(tmp_path, 1, 1, **settings) as fleet:
        try:
            eventually(lambda: fleet.log.read_text().count("waiting for the database") >= 2)
        finally:
            postgresql.start()
        fleet.wait_until_up()
        assert fleet.call("GET", "/ready").status_code == 200


@pytest.mark.parametrize("database", ["sqlite", "postgresql"])
def test_nothing_is_lost_or_doubled_when_processes_are_killed_and_the_ehr_misbehaves(database, request, tmp_path):
    server = request.getfixturevalue("postgresql") if database == "postgresql" else None
    faults, seen = ordeal(tmp_path, kills=4, postgresql=server)
    assert not any(faults.values()), faults
    assert seen["feedback"] > 0
    assert sum(seen["faults"].values()) > 0
