"""The `patient-view` hook: the sepsis card, when a clinician opens a chart."""

from functools import partial

from msgspec.structs import replace

from app.api.hooks.base import HookCall, HookPatient, PatientHook
from app.assessment.assess import assess
from app.cards.phrases import ago
from app.chart.time import HOUR, MINUTE
from cds_hooks import Card

BYTES_PER_MEASUREMENT, BYTES_PER_ASSESSMENT = 32, 2**16  # about how much memory a queued record keeps in use


class PatientView(PatientHook):
    """Assesses the patient, and returns at most one card."""

    hook = "patient-view"
    service_id = "sepsis-risk"
    title = "Sepsis and septic shock"
    description = "Whether an ICU patient meets sepsis or shock criteria or is heading there, with the evidence."

    def cards_for(self, call: HookCall, patient: HookPatient) -> list[Card]:
        """Return the patient's card, and queue it to be stored with the call's audit entry."""
        reassess = partial(assess, patient.chart, config=self.site.config_for(patient.alerts.unit))
        assessment = reassess(self.clock())
        card = self.ledger.card(patient.alerts, assessment, reassess, partial(self.fit_to_ehr, call))
        if card and patient.stored_as_of is not None:
            age = _age(abs(self.clock() - patient.stored_as_of))
            card = replace(card, detail=f"{card.detail}\n\n*From the stored chart, last read in full {age}.*")
        if patient.access_confirmed:
            # The write may wait in a queue, so it must not keep the call and its body in memory.
            record, source, user, unit = self.ledger.record_shown, call.source, call.user, patient.unit
            state = call.http.state
            state.writes.append(lambda connection: record(connection, source, assessment, reassess, user, card, unit))
            state.bytes_held = BYTES_PER_ASSESSMENT + BYTES_PER_MEASUREMENT * len(patient.chart.measurements.time)
        return [card] if card else []


def _age(seconds: float) -> str:
    return f"{seconds:.0f} s ago" if seconds < MINUTE else ago(seconds / HOUR)
