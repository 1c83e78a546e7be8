"""The models' pages: what is live and how it performs, with forms to train, promote and roll back."""

import asyncio
from datetime import timedelta
from pathlib import Path
from typing import Any

import msgspec
from fastapi import APIRouter, Request, Response
from fastapi.responses import RedirectResponse

from app.access.routes import caller_of, needs
from app.errors import ConflictError, NotFoundError
from app.evaluation.promotion_criteria import FEWEST_EVENTS
from app.http_common.reports import report_response
from app.jobs.requests import ADAPTATION_LABELS, JobSource, Line, Promotion, Training
from app.jobs.runner import Jobs
from app.monitoring.drift import RECENT
from app.monitoring.findings import latest_findings
from app.monitoring.stays import FIRST_DAY
from app.predictors.model import Model
from app.predictors.onset import OnsetModel
from app.predictors.storage import METHODS, ONSET, SHIPPED, AnyModel, method
from app.registry.archive import DOCUMENTS, NAMES, REPORT
from app.registry.registry import VersionRecord, checked_name
from app.site import Site
from app.terminology.catalog import MEASUREMENTS
from app.training.gate import Verdict
from app.web.jobs import job_context, start_from_form
from app.web.rendering import PageRenderer, read_form

_STOPS_CARDS = (
    "That version is unvalidated, so promoting it stops this model's risk cards and alerts. "
    "Confirm that you mean to, and promote it again."
)


class PromotionForm(msgspec.Struct, forbid_unknown_fields=True):
    """A promotion. One that would stop risk cards needs `stop_cards` as the admin's confirmation."""

    source: JobSource | None = None
    override: Line | None = None
    stop_cards: bool = False


class RollbackForm(msgspec.Struct, forbid_unknown_fields=True):
    """Which version to withdraw, and why."""

    version: Line  # so that a form sent twice does not go back twice
    reason: Line


def model_titles() -> dict[str, str]:
    """Return what every page calls each model."""
    return {name: method(name).title for name in METHODS} | {ONSET: OnsetModel.title}


def models_router(pages: PageRenderer, site: Site, jobs: Jobs) -> APIRouter:
    """Return the routes under /models."""
    routes = pages.router(prefix="/models")
    may_read, may_change = [needs("admin", "monitoring")], [needs("admin")]
    registry = site.registry

    def served() -> dict[str, AnyModel | None]:
        return {name: site.config.onset if name == ONSET else site.config.models.get(name) for name in NAMES}

    def would_stop_cards(version: VersionRecord) -> bool:
        live = site.config.models.get(version.name)
        return live is not None and site.policy.trusts(live.card.grade) and not site.policy.trusts(version.grade)

    def shared_context(request: Request) -> dict[str, Any]:
        titles = model_titles()
        jobs_shown, deployments = job_context(site, jobs, request, titles), registry.deployments()
        if any(_is_out_of_date(model, deployments[name].live) for name, model in served().items()):
            site.refresh_models()  # the page must not show the old model beside the job that replaced it
        with site.database.reading() as connection:
            figures = latest_findings(connection, pages.clock())
        figures.models.sort(key=lambda realised: [*NAMES, realised.model].index(realised.model))  # as the tiles are
        return jobs_shown | {
            "titles": titles,
            "served": served(),
            "deployments": deployments,
            "pinned": site.settings.models,
            "monitoring": figures,
            "drift_from": figures.since and figures.since + timedelta(seconds=RECENT + FIRST_DAY),
            "measurements": MEASUREMENTS,
        }

    @routes.get("", dependencies=may_read)
    def overview(request: Request) -> Response:
        return pages.render(request, "models.html", **shared_context(request))

    @routes.get("/{name}", dependencies=may_read)
    def model(request: Request, name: str) -> Response:
        shared = shared_context(request)
        return pages.render(
            request,
            "model.html",
            name=checked_name(name),
            versions=registry.versions(name),
            adaptations=_adaptations_for(shared["served"][name]),
            would_stop_cards=would_stop_cards,
            verdict_of=lambda event: msgspec.convert(event.verdict, Verdict),
            fewest_events=FEWEST_EVENTS,
            **shared,
        )

    @routes.get("/{name}/report", dependencies=may_read)
    def report(request: Request, name: str, version: str | None = None) -> Response:
        """Show the report of that version, or else of the one that is served. Without one, show its model card."""
        if version:
            files = registry.files(name, registry.version(name, version).version)
        else:
            with site.served_folder(checked_name(name)) as folder:
                files = _documents(folder or SHIPPED / name)
        if REPORT in files:
            return report_response(files[REPORT])
        if "README.md" not in files:
            raise NotFoundError("This version was added without a report.")
        return pages.render(request, "model_card.html", name=name, text=files["README.md"].decode(errors="replace"))

    @routes.post("/{name}/train", dependencies=may_change)
    async def train(request: Request, name: str) -> Response:
        return await asyncio.to_thread(start_from_form, site, jobs, request, name, await read_form(request, Training))

    @routes.post("/{name}/versions/{version}/promote", dependencies=may_change)
    async def promote(request: Request, name: str, version: str) -> Response:
        form = await read_form(request, PromotionForm)
        if would_stop_cards(await asyncio.to_thread(registry.version, name, version)) and not form.stop_cards:
            raise ConflictError(_STOPS_CARDS)
        job_request = Promotion(form.source, form.override)
        return await asyncio.to_thread(start_from_form, site, jobs, request, name, job_request, version)

    @routes.post("/{name}/rollback", dependencies=may_change)
    async def roll_back(request: Request, name: str) -> Response:
        await asyncio.to_thread(_roll_back_once, site, name, await read_form(request, RollbackForm), request)
        return RedirectResponse(f"/models/{name}", 303)

    return routes


def _roll_back_once(site: Site, name: str, form: RollbackForm, request: Request) -> None:
    """Roll back. If that version has been rolled back already, the form was sent twice, which is no error."""
    try:
        site.registry.roll_back(name, caller_of(request).name, form.reason, form.version)
    except ConflictError:
        if site.registry.version(name, form.version).log[-1].action != "rolled-back":
            raise
    site.refresh_models()


def _is_out_of_date(model: AnyModel | None, live_version: str | None) -> bool:
    return live_version is not None and (model is None or model.card.version != live_version)


def _adaptations_for(live: AnyModel | None) -> dict[str, str]:
    """Return the choices of `adapt` that can work, with their labels."""
    if not isinstance(live, Model):
        return {"new": ADAPTATION_LABELS["new"]}
    can_continue = live.predictor.can_continue
    return {adapt: label for adapt, label in ADAPTATION_LABELS.items() if adapt != "continue" or can_continue}


def _documents(folder: Path) -> dict[str, bytes]:
    return {name: (folder / name).read_bytes() for name in DOCUMENTS if (folder / name).is_file()}
