"""Cookies that only we can read, and that only our own pages send."""

from starlette.requests import Request
from starlette.responses import Response

from app.settings import Settings


class Cookies:
    def __init__(self, settings: Settings) -> None:
        secure = (settings.public_url or "").startswith("https:")
        self._prefix = "__Host-sepsis-cds-" if secure else "sepsis-cds-"
        # In an EHR's frame we are a third party, whose cookies a browser keeps only if they are partitioned.
        framed = secure and settings.frame_ancestors
        site = "SameSite=None; Partitioned" if framed else "SameSite=Lax"
        self._attributes = f"Path=/; HttpOnly; {site}{'; Secure' * secure}"

    def get(self, request: Request, name: str) -> str | None:
        return request.cookies.get(self._prefix + name)

    def set(self, response: Response, name: str, value: str, seconds: int | None = None) -> None:
        """With no lifetime it goes when the browser closes, as it should on a shared workstation."""
        life = "" if seconds is None else f"; Max-Age={seconds}"
        response.headers.append("Set-Cookie", f"{self._prefix}{name}={value}; {self._attributes}{life}")

    def drop(self, response: Response, name: str) -> None:
        self.set(response, name, "", 0)
