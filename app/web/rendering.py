"""Renders the pages, with their Content-Security-Policy, and turns a route's errors into pages too."""

from collections.abc import Awaitable, Callable, Coroutine, Sequence
from functools import partial
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import parse_qsl, urlsplit

import msgspec
from fastapi import APIRouter, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse
from fastapi.routing import APIRoute
from jinja2 import Environment, FileSystemLoader, StrictUndefined
from sqlalchemy.exc import OperationalError
from starlette.exceptions import HTTPException

from app.access.caller import LOOPBACK
from app.access.guard import login_link
from app.access.routes import caller_of
from app.cards.phrases import listed
from app.chart.time import to_datetime
from app.errors import InputError, ModelError
from app.http_common.statuses import status_of
from app.links import with_query
from app.logs import log_crash
from app.settings import Settings
from app.site import Site
from app.web import wording
from app.web.markdown import markdown
from cds_hooks import CdsHooksError, read_body

Form = TypeVar("Form", bound=msgspec.Struct)
Handler = Callable[[Request], Awaitable[Response]]

_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; base-uri 'none'; "
    "form-action 'self'"
)
LONGEST_FORM = 16_384  # bytes


class PageRenderer:
    """Renders templates, and makes routers whose errors are shown as pages."""

    def __init__(self, site: Site, clock: Callable[[], float], *, templates: Sequence[Path] = ()) -> None:
        settings = site.settings
        self.clock, self._can_sign_in = clock, bool(settings.oidc_client_id)
        # The form that signs out is redirected to the provider, and form-action applies to that redirect too.
        issuer = urlsplit(settings.oidc_issuer or "")
        provider = [f"{issuer.scheme}://{issuer.netloc}", *settings.auth_origins] if self._can_sign_in else []
        self._policy = " ".join([_POLICY, *provider])
        self._templates = Environment(
            loader=FileSystemLoader([Path(__file__).parent / "templates", *templates]),
            autoescape=True,
            undefined=StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
            auto_reload=False,
        )
        self._templates.globals |= wording.GLOBALS | {"demo": site.policy.demo, "trusts": site.policy.trusts}
        self._templates.globals["silent_where"] = _where_silent(settings)
        self._templates.filters |= wording.FILTERS | {"markdown": markdown}

    def render(self, request: Request, template: str, status: int = 200, **context: Any) -> Response:
        """Return a page. Its links carry `?tab=`, so that they stay in the same session."""
        caller = caller_of(request)
        shared = {
            "now": to_datetime(self.clock()),
            "caller": caller,
            "viewer": caller,  # inside a macro, `caller` is Jinja's own
            "signed_in": caller is not LOOPBACK,
            "can_sign_in": self._can_sign_in,
            "link": partial(with_query, tab=caller.tab),
            "simulation": getattr(request.app.state, "simulation", None),
            "path": request.url.path,
        }
        page = self._templates.get_template(template).render(shared | context)
        return HTMLResponse(page, status, {"Content-Security-Policy": self._policy})

    def router(self, **options: Any) -> APIRouter:
        """Return a router whose errors are shown as pages."""
        with_error_page = self._with_error_page

        class Route(APIRoute):
            def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
                return partial(with_error_page, handler=super().get_route_handler())

        return APIRouter(route_class=Route, include_in_schema=False, **options)

    async def _with_error_page(self, request: Request, handler: Handler) -> Response:
        try:
            return await handler(request)
        except HTTPException as error:
            if error.status_code not in (403, 404):  # the rest carry headers that a client acts on
                raise
            status, message = error.status_code, error.detail
        except RequestValidationError:
            status, message = 400, "That address is not valid."
        except (InputError, ModelError) as error:
            status, message = status_of(error), str(error)
        except Exception as error:
            log_crash(error)
            status = 503 if isinstance(error, OperationalError) else 500
            message = "The service failed, and its log has the details. Do not take this as reassurance. Try again."
        refused_change = request.method == "POST" and status < 500
        return self.render(
            request,
            "error.html",
            status,
            message=message,
            refused_change=refused_change,
            login_link=login_link(request),
        )


def _where_silent(settings: Settings) -> str | None:
    """Return the words for where silent mode is on, such as "in MICU and SICU"; None if it is on nowhere."""
    exceptions = [unit for unit in settings.units if settings.is_silent(unit) != settings.silent]
    if settings.silent:
        return f"everywhere but {listed(exceptions)}" if exceptions else "for the whole site"
    return f"in {listed(exceptions)}" if exceptions else None


async def read_form(request: Request, kind: type[Form]) -> Form:
    """Read a posted form. A field that was left empty is one that was not given."""
    try:
        fields = parse_qsl((await read_body(request, LONGEST_FORM)).decode(), errors="strict")
        return msgspec.convert({name: value.strip() for name, value in fields}, kind, strict=False)
    except (ValueError, CdsHooksError) as error:
        detail = f": {error}" if isinstance(error, msgspec.ValidationError) else ""
        raise InputError(f"The form cannot be read{detail}.") from None
