"""The poller assesses patients in batches."""

from datetime import timedelta

from app.assessment.assess import assess, assess_together
from app.polling import poller
from app.simulator import simulate_patient
from tests.support.service import FaultyEhr, Service
from tests.support.story import NOW, Story, chart_of, seconds, shipped_config


def test_patients_assessed_together_get_what_each_would_alone():
    simulated = [simulate_patient(3, number, admitted=NOW - timedelta(hours=30)) for number in range(12)]
    charts = [chart_of(patient.resources(), patient.id) for patient in simulated]
    stories = (Story().in_shock(), Story(years=4).septic(), Story(None), Story().vitals(heart_rate=135, sbp=85, map=58))
    stories += tuple(
        Story()
        .vitals(heart_rate=128, respiratory_rate=30, temperature=39, sbp=92, dbp=50, map=64)
        .infection(-9)
        .measure(at, creatinine=2.5, lactate=1.9, wbc=17)
        for at in (-8, -6)
    )
    charts += [story.chart() for story in stories]
    charts_and_times, config = [(chart, seconds(-number / 7)) for number, chart in enumerate(charts)], shipped_config()
    together = assess_together(charts_and_times, config)
    assert together == [assess(chart, at, config) for chart, at in charts_and_times]
    assert any(risk.alert for assessment in together for risk in assessment.risks.values())


def test_a_patient_who_cannot_be_assessed_costs_the_others_nothing(monkeypatch):
    def crash_on_q(charts_and_times, config):
        assert all(chart.patient.id != "q" for chart, _ in charts_and_times)
        return assess_together(charts_and_times, config)

    monkeypatch.setattr(poller, "assess_together", crash_on_q)
    monkeypatch.setattr(poller, "WAIT_FOR_OTHERS", 0.5)
    service = Service(FaultyEhr(Story().in_shock().resources + Story(id="q").well().resources))
    service.request("PUT", "/v1/census", json={"patients": ["p", "q"]})
    assert [bed["state"] for bed in service.poll().get("/v1/census")["patients"]] == ["septic-shock", "cannot-assess"]
