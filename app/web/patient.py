"""The patient's page: their state, the evidence for it, and their course over time."""

import asyncio
import dataclasses
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Annotated, Any, Literal

import msgspec
from fastapi import APIRouter, Query, Request, Response

from app.access.routes import audit_access, needs
from app.alerts.live import decide, review
from app.alerts.state import AlertState
from app.assessment.assess import assess, describe_last_rows
from app.assessment.assessment import Assessment
from app.assessment.batch import AssessmentConfig, Batch
from app.cards.brief import Brief, brief_of
from app.cards.next_steps import tasks
from app.chart.chart import Chart, Judgement
from app.chart.stays import earliest_relevant
from app.chart.time import DAY, YEAR
from app.delivery.ledger import Ledger, PatientAlerts
from app.errors import PatientNotFoundError
from app.http_common.parameters import Id
from app.polling.status import bed_of
from app.site import Site
from app.store import alerts, beds, history
from app.web.admission import ShownAdmission, latest_admission, milestones
from app.web.lanes import CourseTimeline
from app.web.rendering import PageRenderer

# Takes a source, a patient's id, and the time of an earlier admission or else None.
ReadChart = Callable[[str, str, float | None], Awaitable[Chart | None]]
Window = Literal["24", "72", "all"]


def patient_router(pages: PageRenderer, site: Site, ledger: Ledger, read_chart: ReadChart) -> APIRouter:
    """Return the route of the patient's page."""
    routes = pages.router()

    @routes.get("/patients/{patient_id:path}", dependencies=[needs("clinician")])
    async def patient(
        request: Request,
        patient_id: Id,
        source: Annotated[str | None, Query(pattern=r"^[^\x00-\x1f]{0,2000}$")] = None,
        hours: Window | None = None,
    ) -> Response:
        view = _PatientView(site, ledger, source or site.source, patient_id)
        audit_access(request, view.source, patient_id)
        chart, now = await read_chart(view.source, patient_id, None), pages.clock()
        admission = latest_admission(chart, now) if chart else None
        if chart and admission and admission.ended_by and admission.stay.read_from < earliest_relevant(chart, now):
            # A chart that is read for the present does not go back far enough to cover this admission.
            as_it_ended = await read_chart(view.source, patient_id, admission.stay.end)
            admission = latest_admission(as_it_ended, now) if as_it_ended else None
        window = hours or ("all" if admission and admission.ended_by else "72")
        return await asyncio.to_thread(
            lambda: pages.render(request, "patient.html", **view.context(chart, admission, window, now))
        )

    return routes


@dataclasses.dataclass
class _PatientView:
    """Gathers what the template shows of one patient."""

    site: Site
    ledger: Ledger
    source: str
    patient_id: str

    def context(
        self, chart: Chart | None, admission: ShownAdmission | None, hours: Window, now: float
    ) -> dict[str, Any]:
        """Return the template's variables. Without a chart, they describe the last stored assessment."""
        with self.site.database.reading() as connection:
            stored = self.ledger.patient_alerts(connection, self.source, self.patient_id)
        if chart:
            assessment, state, batch = self._assess(chart, admission, stored, now)
        else:
            assessment, state, batch = self._last_stored(), stored.state, None
        policy = self.ledger.policy_for(stored.unit)
        brief, message = brief_of(assessment, state=state, policy=policy), decide(assessment, state, policy)

        with self.site.database.reading() as connection:
            raised = alerts.listed(connection, closed_too=True, patient=(self.source, self.patient_id))
            alert = next((alert for alert in raised if alert.closed_at is None), None)
            bed = bed_of(connection, self.source, self.patient_id, alert, self.site.settings, now)
        ended_by = admission.ended_by if admission else None
        return {
            "source": self.source,
            "assessment": assessment,
            "brief": brief if chart or brief.level or assessment.deceased else Brief(state="cannot-assess"),
            "tasks": tasks(assessment, message) if message and chart else [],
            "models_with_estimate": list(brief.trends),
            "is_current": chart is not None,
            "age_and_sex": _age_and_sex(chart, min(now, chart.patient.died if ended_by else now)) if chart else [],
            "identity": chart.patient if chart else bed,
            "bed": bed,
            "alert": alert,
            "all_alerts": raised,
            "ended_by": ended_by,
            "milestones": milestones(batch, ended_by) if batch else [],
            "hours": hours,
            "timeline": batch and CourseTimeline(batch, None if hours == "all" else float(hours), ended_by),
        }

    def _assess(
        self, chart: Chart, admission: ShownAdmission | None, stored: PatientAlerts, now: float
    ) -> tuple[Assessment, AlertState, Batch | None]:
        """Return the assessment now, the alert state after it, and the admission hour by hour if it can be shown."""
        config, state, batch = self.site.config_for(stored.unit), stored.state, None
        reassess = partial(assess, chart, config=config)
        if admission and not (config.simulated_only and chart.patient.origin != "simulated"):
            batch = _batch_of(admission, config, state.judgements.infection_confirmed_at)
        is_in_hospital = admission is not None and admission.ended_by is None
        assessment = describe_last_rows(batch)[0] if batch and is_in_hospital else reassess(now)
        with self.site.database.reading() as connection:
            is_polled = beds.of_patient(connection, self.source, self.patient_id) is not None
        if not is_polled:  # nobody else will notice that they are worse than their last alert says
            unit = self.site.charted_unit(chart, now)
            with self.site.database.transaction() as connection:
                self.ledger.record_shown(connection, self.source, assessment, reassess, user=None, card=None, unit=unit)
                state = self.ledger.patient_alerts(connection, self.source, self.patient_id).state
        reviewed = review(state, assessment, reassess, self.ledger.policy_for(stored.unit), may_close=False)
        return reviewed.assessment, reviewed.state, batch

    def _last_stored(self) -> Assessment:
        with self.site.database.reading() as connection:
            stored = history.of_patient(connection, self.source, self.patient_id, None, 1)
        if not stored:
            raise PatientNotFoundError(
                "This patient's chart cannot be read, and no assessment is stored. Sepsis is not ruled out."
            )
        return msgspec.json.decode(stored[0].assessment, type=Assessment)


def _batch_of(admission: ShownAdmission, config: AssessmentConfig, confirmed_at: float | None) -> Batch:
    """Return the admission hour by hour, with a clinician's confirmation of infection taken into it."""
    stay = admission.stay
    if confirmed_at is not None:
        judgements = [*stay.chart.judgements, Judgement(confirmed_at, "infection")]
        stay = stay._replace(chart=dataclasses.replace(stay.chart, judgements=judgements))
    return Batch([stay], config)


def _age_and_sex(chart: Chart, now: float) -> list[str]:
    age = _age_in_words(now - chart.patient.born)
    return [age, chart.patient.sex] if chart.patient.sex else [age]


def _age_in_words(seconds: float) -> str:
    month = YEAR / 12
    if seconds >= 2 * YEAR:
        return f"{seconds // YEAR:.0f} years"
    if seconds >= 2 * month:
        return f"{seconds // month:.0f} months"
    return f"{seconds // DAY:.0f} days" if seconds >= 0 else "age unknown"
