import hmac
import json

import httpx
import pytest
from fhir.resources.R4B.riskassessment import RiskAssessment

from app.errors import ConfigurationError
from app.settings import load_settings
from tests.support.service import FaultyEhr, Service
from tests.support.story import Story

SECRET = "sixteen-letters!"
WEBHOOK = {"webhook_url": "http://127.0.0.1:9/webhook", "webhook_secret": SECRET}


def delivering(story, statuses=(), body=None, **settings):
    statuses, received = iter(statuses), []

    def receiver(request):
        if request.url.path == "/webhook" or request.method == "PUT":
            received.append(request)
            return httpx.Response(next(statuses, 200), content=body)
        return None

    service = Service(FaultyEhr(story.resources, receiver), **settings)
    service.request("PUT", "/v1/census", json={"patients": ["p"]})

    def cycle(hours=None):
        service.poll(hours)
        for channel in service.scheduler.courier.senders:
            service.run(service.scheduler.courier.deliver(channel))
        return service

    return cycle, received


def test_nothing_is_sent_until_it_is_configured():
    cycle, received = delivering(Story().in_shock())
    assert (len(cycle().alerts()), received) == (1, [])


@pytest.mark.usefixtures("each_database")
def test_a_webhook_is_signed_retried_under_one_id_and_kept_in_order():
    story = Story().well().measure(lactate=9)
    cycle, received = delivering(story, [500, 503], **WEBHOOK)
    cycle()
    story.resources.pop()
    for _ in range(3):
        cycle()
    bodies = [json.loads(it.content) for it in received]
    assert [it["event"] for it in bodies] == ["raised", "raised", "raised", "withdrawn"]
    assert len({it["id"] for it in bodies}) == 2
    for request in received:
        signed = "{sepsis-cds-id}.{sepsis-cds-timestamp}.".format_map(request.headers).encode() + request.content
        assert (
            request.headers["sepsis-cds-signature"]
            == "sha256=" + hmac.new(SECRET.encode(), signed, "sha256").hexdigest()
        )


def test_a_webhook_is_delivered_once_its_status_arrives_whatever_becomes_of_the_body():
    class BrokenBody:
        async def __aiter__(self):
            yield b"{"
            raise httpx.ReadError("reset")

    cycle, received = delivering(Story().in_shock(), body=BrokenBody(), **WEBHOOK)
    cycle()
    cycle()
    assert len(received) == 1


def test_alerts_that_are_not_arriving_are_an_alert():
    cycle, _ = delivering(Story().in_shock(), [500] * 99, **WEBHOOK)
    cycle(0)
    assert [it["topic"] for it in cycle(0.2).alerts()] == ["septicshock", "undelivered"]


def test_the_risk_assessment_is_valid_fhir_and_holds_no_shadow_model():
    cycle, received = delivering(Story().septic(), write_risk_assessments=True)
    cycle()
    written = RiskAssessment.model_validate_json(received[0].content)
    assert (written.status, written.subject.reference) == ("final", "Patient/p")
    assert written.prediction
    risks = cycle().get("/v1/patients/p/assessment")["risks"].values()
    percentages = [
        100 * risk["probability"] for risk in risks if risk.get("probability") and risk["grade"] != "simulated"
    ]
    assert [float(it.probabilityDecimal) for it in written.prediction] == pytest.approx(percentages, abs=0.01)
    assert not any("simulated" in it.rationale for it in written.prediction)


@pytest.mark.parametrize(
    ("url", "secret"), [("http://pager.example/hook", SECRET), ("https://pager.example/hook", "short")]
)
def test_a_webhook_in_the_clear_or_unsigned_is_refused(monkeypatch, url, secret):
    monkeypatch.setenv("SEPSIS_CDS_WEBHOOK_URL", url)
    monkeypatch.setenv("SEPSIS_CDS_WEBHOOK_SECRET", secret)
    with pytest.raises(ConfigurationError, match="webhook_url"):
        load_settings()
