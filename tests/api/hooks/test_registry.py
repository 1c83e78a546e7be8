"""A new hook is one class and one entry in HOOKS."""

from app.api.hooks.base import PatientHook
from app.api.hooks.patient_view import PatientView
from app.api.hooks.registry import HOOKS
from cds_hooks import Card, Source
from tests.support.service import Service
from tests.support.story import Story, bundle


class EncounterStart(PatientView):
    hook = "encounter-start"


class OrderCount(PatientHook):
    hook, service_id = "order-sign", "order-count"
    title = description = "Counts the draft orders"

    def cards_for(self, call, patient):
        count = len(call.request.context["draftOrders"]["entry"])
        return [Card(summary=f"{count} for {patient.chart.patient.id}", indicator="info", source=Source(label="Test"))]


def call(service, hook, **context):
    body = {"hook": hook.hook, "hookInstance": "1", "context": {"patientId": "p", **context}}
    body["prefetch"] = {"all": bundle(Story().in_shock().resources)}
    response = service.request("POST", f"/cds-services/{hook.service_id}", json=body)
    return [card["summary"] for card in response.raise_for_status().json()["cards"]]


def test_a_registered_hook_is_discovered_answered_and_audited_and_obeys_silent_mode(monkeypatch):
    monkeypatch.setattr("app.service.HOOKS", [*HOOKS, EncounterStart, OrderCount])
    service, orders = Service(), {"entry": [{}, {}]}
    offered = {(listed["id"], listed["hook"]) for listed in service.get("/cds-services")["services"]}
    assert offered >= {("sepsis-risk", "encounter-start"), ("order-count", "order-sign")}
    assert call(service, EncounterStart)[0].startswith("Septic shock")
    assert call(service, OrderCount, draftOrders=orders) == ["2 for p"]
    assert [entry["patient_id"] for entry in service.get("/v1/audit")["entries"]] == ["p", "p"]
    assert call(service, OrderCount)[0].startswith("Sepsis cannot be assessed")  # it crashes without its context
    assert call(Service(silent=True), OrderCount, draftOrders=orders) == []
