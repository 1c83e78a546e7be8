"""Refusals made before any route is reached: a page for a person, and JSON for a program."""

from collections.abc import Mapping
from html import escape
from typing import NamedTuple

from starlette.requests import Request
from starlette.responses import HTMLResponse, JSONResponse, Response


class NoticeLink(NamedTuple):
    """Where a notice offers to go next."""

    text: str
    url: str


SIGN_IN = NoticeLink("Sign in", "/login")
BOARD = NoticeLink("Unit board", "/")

_POLICY = "default-src 'none'; style-src 'self'; img-src 'self'"
_PAGE = """<!doctype html>
<html lang="en">
<meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">
<title>{title} · sepsis-cds</title>
<link rel="icon" href="/static/icon.svg"><link rel="stylesheet" href="/static/style.css">
<main><section class="panel narrow"><h1>{title}</h1><p id="message">{text}</p>{link}</section></main>
</html>
"""


def notice(status: int, title: str, text: str, link: NoticeLink | None) -> HTMLResponse:
    """Return a page that holds one message and no patient data."""
    onward = f'<p><a href="{escape(link.url)}">{escape(link.text)}</a></p>' if link else ""
    page = _PAGE.format(title=escape(title), text=escape(text), link=onward)
    return HTMLResponse(page, status, {"Content-Security-Policy": _POLICY})


def wants_a_page(request: Request) -> bool:
    """Return True if the request comes from a person's browser rather than from a program."""
    return "text/html" in request.headers.get("accept", "")


def refusal(
    request: Request, status: int, text: str, headers: Mapping[str, str] | None = None, link: NoticeLink = BOARD
) -> Response:
    """Return an error response: a page for a browser, and JSON for a program."""
    if not wants_a_page(request):
        return JSONResponse({"detail": text}, status, headers)
    page = notice(status, "This page cannot be shown" if request.method == "GET" else "That did not work", text, link)
    page.headers.update(headers or {})
    return page
