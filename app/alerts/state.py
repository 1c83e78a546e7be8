"""What is remembered of a patient's alerts for the length of an admission, and what a clinician's answer does to it."""

from typing import Literal

from msgspec import Struct, field
from msgspec.structs import asdict, replace

from app.alerts.needs import Need, Severity

Status = Literal["open", "acknowledged", "overridden", "snoozed"]
Notified = dict[Need, float]  # the needs that clinicians have been alerted to, and when the patient last had each

COMFORT_CARE = "comfort-care"
NOT_SEPSIS = "other-cause"
CONFIRM_INFECTION = "confirm-infection"
NOT_MY_PATIENT = "not-my-patient"  # recorded, but it quiets nothing: the right person has yet to see the alert
OVERRIDE_REASONS = {
    "already-treating": "Aware, and already treating",
    CONFIRM_INFECTION: "Confirm infection: start the bundle",
    NOT_SEPSIS: "Not sepsis: there is another cause",
    "data-error": "A value is wrong",
    COMFORT_CARE: "Comfort care only",
    NOT_MY_PATIENT: "Not my patient",
}


class ActiveAlert(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """A patient's latest alert."""

    need: Need
    level: int
    raised_at: float
    severity: Severity  # worsening is measured from this
    id: str | None = None  # in the store
    status: Status = "open"
    snoozed_until: float | None = None
    resolved: bool = False  # it is closed, but reopens if a need that it covered comes back
    returned: bool = False  # it has come back since it was last answered
    before: "AlertState | None" = None  # to go back to, should the data that raised it prove wrong

    def is_quiet(self, now: float) -> bool:
        """Return True if someone has answered it, and the answer still holds."""
        if self.returned:
            return False
        return now < (self.snoozed_until or 0) if self.status == "snoozed" else self.status != "open"


class Judgements(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """What clinicians have said of the patient, and when. Each outlasts the alert that it answered."""

    comfort_care_at: float | None = None
    not_sepsis_at: float | None = None
    infection_confirmed_at: float | None = None


class AlertState(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """A patient's state in the life cycle. With no arguments it is that of someone who has had no alert."""

    last_alert: ActiveAlert | None = None
    notified: Notified = field(default_factory=dict, name="told")  # "told" is its name in the database
    judgements: Judgements = Judgements()
    updated_at: float | None = None  # the time of the latest assessment that changed it

    @property
    def active(self) -> ActiveAlert | None:
        """Return the latest alert, unless it is resolved."""
        return None if self.last_alert is None or self.last_alert.resolved else self.last_alert

    @property
    def severity(self) -> Severity | None:
        """Return the severity that worsening is measured from."""
        return self.last_alert.severity if self.last_alert else None


def answered(
    state: AlertState, status: Status, now: float, *, reason: str | None = None, until: float | None = None
) -> AlertState:
    """Return the state after an answer to its active alert. Reopening takes back what was said in answer to it."""
    if state.active is None or reason == NOT_MY_PATIENT:
        return state
    judgements = state.judgements
    if status == "open":
        raised_at = state.active.raised_at
        judgements = Judgements(
            **{name: at for name, at in asdict(judgements).items() if at is not None and at < raised_at}
        )
    at = max(now, state.active.raised_at)
    if reason == COMFORT_CARE:
        judgements = replace(judgements, comfort_care_at=at)
    elif reason == NOT_SEPSIS:
        judgements = replace(judgements, not_sepsis_at=at, infection_confirmed_at=None)
    elif reason == CONFIRM_INFECTION:
        judgements = replace(judgements, not_sepsis_at=None, infection_confirmed_at=at)
    alert = replace(state.active, status=status, snoozed_until=until, returned=False)
    return replace(state, last_alert=alert, judgements=judgements)
