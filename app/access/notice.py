"""The page that tells a person why they are not in."""

from html import escape

from starlette.responses import HTMLResponse

_PAGE = """<!doctype html>
<html lang="en">
<meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">
<title>{title} · sepsis-cds</title><link rel="stylesheet" href="/static/style.css">
<main><h1>{title}</h1><p>{text}</p>{link}</main>
</html>
"""


def notice(status: int, title: str, text: str, *, offer_login: bool) -> HTMLResponse:
    link = '<p><a href="/login">Sign in</a></p>' if offer_login else ""
    page = _PAGE.format(title=escape(title), text=escape(text), link=link)
    return HTMLResponse(page, status, {"Content-Security-Policy": "default-src 'none'; style-src 'self'"})
