"""The patient's page: where they stand, why, and how they got there."""

import asyncio
import dataclasses
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Annotated, Any, Literal

import msgspec
from fastapi import APIRouter, Query, Request, Response

from app.access.routes import audit_access, needs
from app.alerts.live import decide, review
from app.assessment.assess import assess, describe_last_rows
from app.assessment.assessment import Assessment
from app.assessment.batch import AssessmentConfig, Batch
from app.cards.brief import Brief, brief_of
from app.cards.next_steps import tasks
from app.chart.chart import Chart, Judgement
from app.chart.stays import earliest_relevant
from app.chart.time import DAY, YEAR
from app.delivery.ledger import Ledger
from app.errors import PatientNotFoundError
from app.polling.status import bed_of
from app.routing.parameters import Id
from app.site import Site
from app.store import alerts, beds, history
from app.web.admission import ShownAdmission, latest_admission, milestones
from app.web.lanes import CourseTimeline
from app.web.rendering import Pages

# Takes a source, a patient's id, and the time of an earlier admission or else None.
ReadChart = Callable[[str, str, float | None], Awaitable[Chart | None]]
Window = Literal["24", "72", "all"]


def patient_router(pages: Pages, site: Site, ledger: Ledger, read_chart: ReadChart) -> APIRouter:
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
            as_it_ended = await read_chart(view.source, patient_id, admission.stay.end)  # today's reading stops short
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
        with self.site.database.reading() as connection:
            standing = self.ledger.patient_alerts(connection, self.source, self.patient_id)
            is_polled = beds.of_patient(connection, self.source, self.patient_id) is not None
        config, policy = self.site.config_for(standing.unit), self.ledger.policy_for(standing.unit)
        state, batch = standing.state, None
        if chart:
            reassess = partial(assess, chart, config=config)
            if admission and not (config.simulated_only and chart.patient.origin != "simulated"):
                batch = _batch_of(admission, config, state.judgements.infection_confirmed_at)
            is_current = batch is not None and admission is not None and admission.ended_by is None
            assessment = describe_last_rows(batch)[0] if batch and is_current else reassess(now)
            if not is_polled:  # nobody else will notice that they are worse than their last alert says
                with self.site.database.transaction() as connection:
                    unit = self.site.charted_unit(chart, now)
                    self.ledger.record_shown(
                        connection, self.source, assessment, reassess, user=None, card=None, unit=unit
                    )
                    state = self.ledger.patient_alerts(connection, self.source, self.patient_id).state
            assessment, state, *_ = review(state, assessment, reassess, policy, may_close=False)
        else:
            assessment = self._last_stored()
        brief, message = brief_of(assessment, state=state, policy=policy), decide(assessment, state, policy)

        with self.site.database.reading() as connection:
            raised = alerts.listed(connection, closed_too=True, patient=(self.source, self.patient_id))
            alert = next((each for each in raised if each.closed_at is None), None)
            bed = bed_of(connection, self.source, self.patient_id, alert, self.site.settings, now)
        ended_by = admission.ended_by if admission else None
        return {
            "source": self.source,
            "assessment": assessment,
            "brief": brief if chart or brief.level or assessment.deceased else Brief(state="cannot-assess"),
            "tasks": tasks(assessment, message) if message and chart else [],
            "answering": list(brief.trends),
            "is_current": chart is not None,
            "age_and_sex": _age_and_sex(chart, min(now, chart.patient.died if ended_by else now)) if chart else [],
            "named": chart.patient if chart else bed,
            "bed": bed,
            "alert": alert,
            "raised": raised,
            "ended_by": ended_by,
            "milestones": milestones(batch, ended_by) if batch else [],
            "hours": hours,
            "timeline": batch and CourseTimeline(batch, None if hours == "all" else float(hours), ended_by),
        }

    def _last_stored(self) -> Assessment:
        with self.site.database.reading() as connection:
            stored = history.of_patient(connection, self.source, self.patient_id, None, 1)
        if not stored:
            raise PatientNotFoundError(
                "This patient's chart cannot be read, and no assessment is stored. That says nothing about the patient."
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
    age = now - chart.patient.born
    units = (("years", YEAR, 2), ("months", YEAR / 12, 2), ("days", DAY, 0))
    aged = next(
        (f"{age // length:.0f} {unit}" for unit, length, least in units if age >= least * length), "age unknown"
    )
    return [aged, *([chart.patient.sex] if chart.patient.sex else [])]
