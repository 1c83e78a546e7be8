"""A chaos test of real processes: patients fall ill while processes are killed and faults are injected."""

import random
import time
from collections import Counter
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial

import httpx
from sqlalchemy import func, select

from app.store import tables
from app.store.database import Database, database_url
from tests.support.fleet import UNIT, Fleet, admitted_now, eventually, hours_from_story
from tests.support.standin import StandIn


def ordeal(folder, kills, postgresql=None, patients=12, seed=0):
    """Run the test. Returns the counts of failures, which should all be 0, and the counts of what happened."""
    rng, ehr = random.Random(seed), StandIn()
    stories = {f"p{number}": admitted_now(f"p{number}") for number in range(patients)}
    for story in stories.values():
        ehr.add(story.resources)
    url = postgresql and postgresql.new_database()
    with ehr.serving() as origin:
        settings = {"fhir_url": f"{origin}/fhir", "webhook_url": f"{origin}/webhook", "webhook_secret": "s" * 16}
        settings |= {
            "poll_seconds": 1,
            "fhir_timeout": 2,
            "reread_minutes": 0.2,
            "database_url": url,
            "census_locations": UNIT,
            "fhir_requests_per_second": 1000,
        }
        with Fleet(folder, *((2, 2) if url else (1, 0)), **settings) as fleet:
            fleet.wait_until_up()
            quiet_faults = _quiet_faults(ehr, fleet, postgresql)
            names, injected = rng.sample(sorted(quiet_faults), len(quiet_faults)), Counter()
            clinicians = _Clinicians(fleet, f"{origin}/fhir", rng)
            ehr.fault_rate = 0.1
            for number in range(kills):
                for story in list(stories.values())[number % kills :: kills]:
                    _falls_ill(story, ehr, rng)
                clinicians.work(list(stories), rng.uniform(0.1, 1))
                eventually(lambda: fleet.call("GET", "/health"))  # or the fault would pass unnoticed
                injected[name := names[number % len(names)]] += 1
                with quiet_faults[name]():
                    clinicians.work(list(stories), rng.uniform(1, 2))
                fleet.kill(rng.randrange(len(fleet.processes)))
                if postgresql and number == kills // 2:
                    postgresql.crash()
                    clinicians.work(list(stories), 2)
                    postgresql.start()
            clinicians.work(list(stories), 6)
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
    per_patient_and_topic = Counter((it["patient_id"], it["topic"]) for it in alerts)
    ended = Counter((it["topic"], it["closed_as"]) for it in alerts if it["closed_as"] not in (None, "superseded"))
    # Every patient has a dose before falling ill. An empty answer can hide it for a while, and the alert that then
    # calls them untreated is false: withdrawing it when the dose shows is right.
    corrected = ended.pop(("possiblesepsis", "withdrawn"), 0)
    return {
        "patients without a shock alert": sum(not per_patient_and_topic[id, "septicshock"] for id in stories),
        "alerts doubled": sum(per_patient_and_topic.values()) - len(per_patient_and_topic),
        "alerts wrongly withdrawn or closed": ended.total(),
        "patients under a second source": len({it["source"] for it in alerts}) - 1,
        "alerts not delivered": len({it["id"] for it in alerts} - set(raised.values())),
        "alerts delivered under two ids": len(raised) - len(set(raised.values())),
        "feedback lost or doubled": abs(stored - clinicians.given),
    }, {
        "alerts": len(alerts),
        "withdrawn when a hidden dose showed": corrected,
        "ended": dict(ended),
        "feedback": stored,
        "faults": {name: n for name, n in ehr.faults.items() if name} | injected,
    }


def _quiet_faults(ehr, fleet, postgresql):
    """Return the faults that give no error code, by name. Each is a context manager."""
    emptied = ("Observation", "MedicationAdministration", "census")
    faults = {f"empty {kind}": partial(ehr.finding_no, kind) for kind in emptied}
    faults |= {how: partial(ehr.misbehaving, how) for how in ("drip", "pages", "bomb")}
    faults["clock step"] = fleet.clock_stepped_back
    return faults | (
        {"frozen": postgresql.frozen} if postgresql else {"locked": fleet.sqlite_locked, "disk full": fleet.disk_full}
    )


def _falls_ill(story, ehr, rng):
    """Give the patient sepsis within seconds, and shock soon after."""
    sepsis = hours_from_story(rng.uniform(0, 2))
    shock = sepsis + rng.uniform(2, 6) / 3600
    story.culture(sepsis - 1).give("meropenem", sepsis - 0.5).measure(sepsis, platelets=60)
    ehr.add(story.measure(shock, lactate=3).infuse(start=shock).resources)


class _Clinicians:
    """Opens charts and answers cards. Like an EHR, it sends feedback again until it is accepted."""

    def __init__(self, fleet, fhir_server, rng):
        self._fleet, self._server, self._dice = fleet, fhir_server, rng
        self.unsent, self.given = [], 0

    def _post(self, path, body):
        return self._fleet.call(
            "POST",
            f"/cds-services/sepsis-risk{path}",
            self._dice.randrange(len(self._fleet.ports)),
            json=body,
            timeout=3,
        )

    def work(self, ids, seconds):
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline:
            hook = {"hook": "patient-view", "hookInstance": "1", "fhirServer": self._server}
            if self._dice.random() < 0.3:
                del hook["fhirServer"]
            with suppress(httpx.HTTPError):
                for card in self._post("", hook | {"context": {"patientId": self._dice.choice(ids)}}).json()["cards"]:
                    now = datetime.now(UTC).isoformat()
                    self.unsent.append({"card": card["uuid"], "outcome": "overridden", "outcomeTimestamp": now})
                    self.unsent[-1]["overrideReason"] = {"reason": {"code": "not-my-patient"}}
                    self.given += 1
                self.send_feedback()
            time.sleep(0.2)

    def send_feedback(self):
        self._post("/feedback", {"feedback": self.unsent[:500] * 2})
        del self.unsent[:500]
