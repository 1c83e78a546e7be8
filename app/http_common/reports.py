"""Serves a report, for the pages and REST alike."""

from fastapi import Response

# Anyone who can add a model's folder chooses its report's HTML, so a report may load nothing and run nothing.
_REPORT_POLICY = "default-src 'none'; style-src 'unsafe-inline'; img-src data:; frame-ancestors 'none'; sandbox"


def report_response(html: bytes) -> Response:
    """Return a self-contained report, under a policy that keeps it inert."""
    return Response(html, media_type="text/html", headers={"Content-Security-Policy": _REPORT_POLICY})
