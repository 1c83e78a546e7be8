"""The addresses of the pages, for the cards, paging messages, webhooks and pages that link to them."""

from urllib.parse import quote, urlencode


def with_query(path: str, **query: object) -> str:
    """Return the path with those of these parameters that have a value."""
    given = urlencode({name: value for name, value in query.items() if value})
    return f"{path}{'&' if '?' in path else '?'}{given}" if given else path


def patient_page(source: str, patient_id: str) -> str:
    """Return the path of a patient's page."""
    return f"/patients/{quote(patient_id, safe='')}?{urlencode({'source': source})}"


def alert_link(public_url: str | None, alert_id: str) -> str | None:
    """Return the address that leads to an alert after sign-in. It says nothing about the patient."""
    return f"{public_url}/alerts/{alert_id}" if public_url else None
