"""Real `serve` and `worker` processes, and an ordeal to put them through."""

import os
import random
import subprocess
import sys
import time
from collections import Counter
from contextlib import suppress
from datetime import UTC, datetime

import httpx
from sqlalchemy import func, select

from app.store import tables
from app.store.database import Database, database_url
from tests.postgresql import free_port
from tests.privacy import assert_private
from tests.standin import StandIn
from tests.story import NOW, Story


def eventually(condition, within=120):
    deadline = time.monotonic() + within
    while True:
        with suppress(httpx.HTTPError):
            if result := condition():
                return result
        assert time.monotonic() < deadline, "it never came to pass"
        time.sleep(0.2)


class Fleet:
    def __init__(self, folder, replicas, workers, **settings):
        self.ports = [free_port() for _ in range(replicas)]
        self._commands = [
            ["serve", *["--no-auth"] * ("api_keys" not in settings), "--port", str(it)] for it in self.ports
        ] + [["worker"]] * workers
        settings = {"home": folder, **settings}
        self._environment = os.environ | {f"SEPSIS_CDS_{name.upper()}": str(it) for name, it in settings.items() if it}
        self.log = folder / "log"

    def __enter__(self):
        self.processes = [self._start(command) for command in self._commands]
        return self

    def __exit__(self, *_):
        for process in self.processes:
            process.kill()
            process.wait()
        assert_private(self.log.read_text())

    def _start(self, command):
        with self.log.open("a") as log:
            program = [sys.executable, "-c", "from app.cli.main import main; main()", *command]
            return subprocess.Popen(program, env=self._environment, stdout=log, stderr=log)

    def kill(self, number):
        """With SIGKILL; and start it again, as a supervisor would."""
        self.processes[number].kill()
        self.processes[number].wait()
        self.processes[number] = self._start(self._commands[number])

    def call(self, method, path, replica=0, **more):
        url = f"http://127.0.0.1:{self.ports[replica]}{path}"
        return httpx.request(method, url, timeout=30, **more).raise_for_status()

    def wait_until_up(self):
        def started():
            lines = self.log.read_text()
            return lines.count("Uvicorn running") + lines.count("worker started")

        eventually(lambda: started() >= len(self._commands))


def hours_from_story(seconds_from_now):
    return (time.time() + seconds_from_now - NOW.timestamp()) / 3600


def admitted_now(id):
    now = hours_from_story(0)
    return Story(now - 6, id=id).vitals(end=now).measure(now - 5, platelets=250, lactate=1)


def ordeal(folder, kills, postgresql=None, patients=12, seed=0):
    """Patients fall ill and clinicians answer, while processes die and the EHR misbehaves. Returns what was counted."""
    dice, ehr = random.Random(seed), StandIn()
    stories = {f"p{number}": admitted_now(f"p{number}") for number in range(patients)}
    for story in stories.values():
        ehr.add(story.resources)
    url = postgresql and postgresql.new_database()
    with ehr.serving() as origin:
        settings = {"fhir_url": f"{origin}/fhir", "webhook_url": f"{origin}/webhook", "webhook_secret": "s" * 16}
        settings |= {"poll_seconds": 1, "fhir_timeout": 2, "reread_minutes": 0.2, "database_url": url}
        with Fleet(folder, *((2, 2) if url else (1, 0)), **settings) as fleet:
            fleet.wait_until_up()
            fleet.call("PUT", "/v1/census", json={"patients": list(stories)})
            clinicians = _Clinicians(fleet, f"{origin}/fhir", dice)
            ehr.fault_rate = 0.1
            for number in range(kills):
                for story in list(stories.values())[number % kills :: kills]:
                    _falls_ill(story, ehr, dice)
                clinicians.work(list(stories), dice.uniform(0.2, 6))
                fleet.kill(dice.randrange(len(fleet.processes)))
                if postgresql and number == kills // 2:
                    postgresql.crash()
                    clinicians.work(list(stories), 2)
                    postgresql.start()
            clinicians.work(list(stories), 10)
            ehr.fault_rate = 0
            eventually(lambda: clinicians.send_feedback() or not clinicians.unsent)
            eventually(
                lambda: all(it["state"] == "septic-shock" for it in fleet.call("GET", "/v1/census").json()["patients"])
            )
            eventually(lambda: "sepsis_cds_undelivered 0.0" in fleet.call("GET", "/metrics").text)
            alerts = [it for it in fleet.call("GET", "/v1/alerts?closed=true").json()["alerts"] if it["patient_id"]]

    database = Database(database_url(url, folder))
    with database.reading() as connection:
        stored = connection.scalar(select(func.count()).select_from(tables.feedback))
    database.close()
    raised = {
        it["id"]: it["alert"]["id"] for it in ehr.deliveries if it["event"] == "raised" and it["alert"]["patient_id"]
    }
    each = Counter((it["patient_id"], it["topic"]) for it in alerts)
    return {
        "patients without a shock alert": sum(not each[id, "septicshock"] for id in stories),
        "alerts doubled": sum(each.values()) - len(each),
        "alerts withdrawn": sum(it["closed_as"] == "withdrawn" for it in alerts),
        "alerts not delivered": len({it["id"] for it in alerts} - set(raised.values())),
        "alerts delivered under two ids": len(raised) - len(set(raised.values())),
        "feedback lost or doubled": abs(stored - clinicians.given),
    }, {"alerts": len(alerts), "feedback": stored, "faults": {name: n for name, n in ehr.faults.items() if name}}


def _falls_ill(story, ehr, dice):
    """Sepsis within seconds, and shock soon after."""
    sepsis = hours_from_story(dice.uniform(0, 2))
    shock = sepsis + dice.uniform(2, 6) / 3600
    story.culture(sepsis - 1).give("meropenem", sepsis - 0.5).measure(sepsis, platelets=60)
    ehr.add(story.measure(shock, lactate=3).infuse(start=shock).resources)


class _Clinicians:
    """They open charts and answer cards. Like an EHR, they send feedback again until it is taken."""

    def __init__(self, fleet, fhir_server, dice):
        self._fleet, self._server, self._dice = fleet, fhir_server, dice
        self.unsent, self.given = [], 0

    def _post(self, path, body):
        return self._fleet.call(
            "POST", f"/cds-services/sepsis-risk{path}", self._dice.randrange(len(self._fleet.ports)), json=body
        )

    def work(self, ids, seconds):
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline:
            hook = {"hook": "patient-view", "hookInstance": "1", "fhirServer": self._server}
            with suppress(httpx.HTTPError):
                for card in self._post("", hook | {"context": {"patientId": self._dice.choice(ids)}}).json()["cards"]:
                    now = datetime.now(UTC).isoformat()
                    self.unsent.append({"card": card["uuid"], "outcome": "overridden", "outcomeTimestamp": now})
                    self.unsent[-1]["overrideReason"] = {"reason": {"code": "not-my-patient"}}
                    self.given += 1
                self.send_feedback()
            time.sleep(0.2)

    def send_feedback(self):
        self._post("/feedback", {"feedback": self.unsent * 2})
        self.unsent = []
