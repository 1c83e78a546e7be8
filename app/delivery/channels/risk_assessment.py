"""Each alert written back to the EHR as a FHIR RiskAssessment."""

import msgspec
from sqlalchemy import Connection

from app.assessment.assessment import Assessment
from app.delivery.channels.channel import AlertEvent, Channel, Outgoing, Sender, Transports
from app.settings import Settings
from app.sources.fhir.client.endpoint import base_url
from app.store import alerts

ALERT_SYSTEM = "urn:sepsis-cds:alert"


class RiskAssessments(Channel):
    """Writes to our own FHIR server, about its own patients only."""

    name = "fhir"

    @staticmethod
    def is_configured(settings: Settings) -> bool:
        """Return True if `write_risk_assessments` is set."""
        return settings.write_risk_assessments

    def messages(
        self, connection: Connection, alert: alerts.AlertRecord, event: AlertEvent, now: float
    ) -> list[Outgoing]:
        """Return a RiskAssessment when an alert about our own server's patient is raised or withdrawn."""
        if alert.source != str(base_url(str(self.settings.fhir_url))) or event not in ("raised", "withdrawn"):
            return []
        basis = msgspec.json.decode(alerts.assessment_that_raised(connection, alert.id), type=Assessment)
        return [Outgoing(alert.id, risk_assessment(alert, basis))]

    def sender(self, transports: Transports) -> Sender:
        """Return a function that PUTs a RiskAssessment by its alert's id, so that a repeat changes nothing."""
        client = transports.new_fhir_client()
        return lambda alert_id, body: client.put("RiskAssessment", f"{ALERT_SYSTEM}|{alert_id}", body)


def risk_assessment(alert: alerts.AlertRecord, assessment: Assessment) -> bytes:
    """Return an alert as a valid FHIR RiskAssessment in JSON. A model that runs in shadow is left out."""
    from fhir.resources.R4B.riskassessment import RiskAssessment  # slow to import, and few sites write these

    predictions = [
        {
            "outcome": {"text": f"{risk.outcome} within {risk.horizon_hours:g} h"},
            "probabilityDecimal": round(100 * risk.probability, 2),  # FHIR defines it as a percentage
            "rationale": f"{name} {risk.version}, grade {risk.grade}" + (f", PPV {risk.ppv:.0%}" if risk.ppv else ""),
        }
        for name, risk in assessment.risks.items()
        if risk.probability is not None and risk.grade != "simulated"
    ]
    elements = {
        "identifier": [{"system": ALERT_SYSTEM, "value": alert.id}],
        "status": "entered-in-error" if alert.closed_as == "withdrawn" else "final",
        "method": {"text": f"sepsis-cds, {assessment.definition} definition"},
        "code": {"coding": [{"system": "urn:sepsis-cds:topic", "code": alert.topic}], "text": alert.summary},
        "subject": {"reference": f"Patient/{assessment.patient_id}"},
        "encounter": {"reference": f"Encounter/{assessment.encounter_id}"} if assessment.encounter_id else None,
        "occurrenceDateTime": assessment.time,
        "prediction": predictions or None,
    }
    return RiskAssessment.model_validate(elements).model_dump_json().encode()
