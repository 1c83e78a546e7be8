"""Assembles the routes of all the pages."""

from collections.abc import Callable
from pathlib import Path

from fastapi import APIRouter, HTTPException
from fastapi.responses import FileResponse

from app.delivery.ledger import Ledger
from app.jobs.runner import Jobs
from app.site import Site
from app.web.answers import answers_router
from app.web.board import board_router
from app.web.jobs import jobs_router
from app.web.models import models_router
from app.web.patient import ReadChart, patient_router
from app.web.rendering import PageRenderer
from app.web.reports import reports_router

STATIC = {file.name: file for file in (Path(__file__).parent / "static").iterdir()}
_TYPES = {".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}  # the system's table may be wrong


def pages_router(
    site: Site, ledger: Ledger, jobs: Jobs, clock: Callable[[], float], read_chart: ReadChart
) -> APIRouter:
    """Return the routes of every page, and of their static files."""
    pages, routes = PageRenderer(site, clock), APIRouter(include_in_schema=False)
    routes.include_router(board_router(pages, site))
    routes.include_router(patient_router(pages, site, ledger, read_chart))
    routes.include_router(answers_router(pages, ledger))
    routes.include_router(models_router(pages, site, jobs))
    routes.include_router(reports_router(pages, site, jobs))
    routes.include_router(jobs_router(pages, jobs))

    @routes.get("/static/{name}")
    async def static(name: str) -> FileResponse:
        if name not in STATIC:
            raise HTTPException(404)
        return FileResponse(STATIC[name], media_type=_TYPES[STATIC[name].suffix])

    return routes
