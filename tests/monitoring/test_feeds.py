"""Feeds that fail, in a simulated unit watched by the real poller."""

from datetime import datetime, timedelta
from itertools import count

import httpx

from app.chart.time import DAY, HOUR
from app.simulator import simulate_patient
from app.terminology.catalog import MEASUREMENTS
from tests.support.service import Service
from tests.support.standin import StandIn
from tests.support.story import NOW, seconds


class Unit:
    """Beds that are always full. `disturb` may change an Observation, or return None to lose it."""

    def __init__(self, beds, hours, seed, disturb):
        self.ehr, self.patients, self.hour, self.down = StandIn(), [], 0, False
        numbers = count()
        for bed in range(beds):
            free = NOW - timedelta(minutes=97 * bed % 1440)
            while free < NOW + timedelta(hours=hours):
                patient = simulate_patient(seed, next(numbers), admitted=free)
                resources = (disturb(it) if it["resourceType"] == "Observation" else it for it in patient.resources())
                self.ehr.add([it for it in resources if it])
                self.patients.append(patient)
                free = patient.discharged + timedelta(hours=2)
        self.service = Service(self._answer, reread_minutes=24 * 60, stale_seconds=DAY)
        self.ehr.clock = lambda: self.service.now

    def _answer(self, request):
        if self.down:
            return httpx.Response(403)
        return httpx.Response(
            200, content=self.ehr.answer(request.url.path, request.url.query.decode(), request.content)
        )

    def run_to(self, last_hour):
        """One poll an hour."""
        service = self.service
        while self.hour < last_hour:
            self.hour += 1
            service.now = now = seconds(self.hour)
            here = [it.id for it in self.patients if it.admitted.timestamp() <= now < it.discharged.timestamp()]
            service.request("PUT", "/v1/census", json={"patients": here}).raise_for_status()
            service.poll()
            service.now += HOUR / 4
            service.scheduler.update_monitoring()
        return self

    def feed_alerts(self, closed=False):
        alerts = self.service.get(f"/v1/alerts?closed={closed}&limit=1000")["alerts"]
        return {it["topic"]: it for it in alerts if it["topic"].startswith("feed")}


BREAKS, MENDS = 100, 140  # hours


def broken(observation):
    if "valueQuantity" not in observation:
        return observation
    at = datetime.fromisoformat(observation.get("effectiveDateTime") or observation["effectivePeriod"]["start"])
    code = observation["code"]["coding"][0]["code"]
    concept = next((name for name, it in MEASUREMENTS.items() if code in it.loinc), None)
    if not seconds(BREAKS) <= at.timestamp() < seconds(MENDS):
        return observation
    value = observation["valueQuantity"]["value"]
    changes = {
        "temperature": {"value": value * 1.8 + 32},  # Fahrenheit, called Celsius
        "spo2": {"unit": "pct sat", "code": "pct sat"},
        "bun": {"value": value / 2.8},  # mmol/L, called mg/dL: it hides in the spread between patients
        "glucose": {"value": value / 10},
    }
    if concept == "respiratory_rate":
        return observation | {"effectiveDateTime": at.replace(tzinfo=None).isoformat(), "effectivePeriod": None}
    if concept == "creatinine":
        return None
    return observation | {"valueQuantity": observation["valueQuantity"] | changes.get(concept, {})}


def hours_to(alert, field, start):
    return (datetime.fromisoformat(alert[field]).timestamp() - seconds(start)) / HOUR


def test_a_feed_that_goes_silent_or_changes_unit_raises_one_alert_that_clears_with_it():
    unit = Unit(10, 180, seed=1, disturb=broken)
    assert unit.run_to(BREAKS - 14).feed_alerts(closed=True) == {}
    unit.down = True  # nothing arrives, but no feed is to blame
    unit.run_to(BREAKS - 6)
    unit.down = False
    assert unit.run_to(BREAKS).feed_alerts(closed=True) == {}

    alerts = unit.run_to(MENDS).feed_alerts()
    expected = {
        "feedsilent:respiratory_rate": (4, "Respiratory rate has stopped arriving"),
        "feedsilent:creatinine": (36, "Creatinine has stopped arriving"),
        "feedunit:spo2": (3, "SpO2 may have changed its unit of measure: in most patients, values are being set aside"),
        "feedunit:temperature": (
            6,
            "Temperature may have changed its unit of measure: in most patients, values are being",
        ),
        "feedunit:glucose": (24, "Glucose may have changed its unit"),
    }
    for topic, (within, summary) in expected.items():
        assert hours_to(alerts[topic], "raised_at", BREAKS) <= within
        assert alerts[topic]["summary"].startswith(summary)
        assert alerts[topic]["patient_id"] is None
    assert alerts.keys() == expected.keys()
    assert alerts["feedsilent:respiratory_rate"]["summary"].endswith("time without an hour or a time zone")
    assert {it["concept"] for it in unit.service.get("/v1/monitoring")["feeds"]} == {it.split(":")[1] for it in alerts}
    metrics = unit.service.request("GET", "/metrics").text
    assert 'sepsis_cds_feed_fault{concept="creatinine",kind="silent"} 1.0' in metrics

    assert unit.run_to(MENDS + 12).feed_alerts() == {}
    closed = unit.feed_alerts(closed=True)
    assert {topic: it["id"] for topic, it in closed.items()} == {topic: it["id"] for topic, it in alerts.items()}
    assert all(hours_to(it, "closed_at", MENDS) > 0 for it in closed.values())
    assert "sim-" not in unit.service.request("GET", "/v1/monitoring").text + metrics
