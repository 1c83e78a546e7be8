"""The service's cookies: HttpOnly, SameSite, and tied to its own host."""

from starlette.requests import Request
from starlette.responses import Response

from app.settings import Settings

LONGEST_VALUE = 3800  # browsers keep about 4,096 bytes, with the name and attributes


class Cookies:
    """Reads and writes this service's cookies by their short names."""

    def __init__(self, settings: Settings) -> None:
        secure = (settings.public_url or "").startswith("https:")
        self._prefix = "__Host-sepsis-cds-" if secure else "sepsis-cds-"
        # In an EHR's frame we are a third party, whose cookies a browser keeps only if they are partitioned.
        same_site = "SameSite=None; Partitioned" if secure and settings.frame_ancestors else "SameSite=Lax"
        self._attributes = f"Path=/; HttpOnly; {same_site}" + ("; Secure" if secure else "")

    def get(self, request: Request, name: str) -> str | None:
        """Return a cookie's value, if the request has it."""
        return request.cookies.get(self._prefix + name)

    def starting_with(self, request: Request, start: str) -> dict[str, str]:
        """Return the cookies whose names start so, by the rest of their names."""
        start = self._prefix + start
        return {name.removeprefix(start): value for name, value in request.cookies.items() if name.startswith(start)}

    def set(self, response: Response, name: str, value: str, seconds: int | None = None) -> None:
        """Set a cookie. With no lifetime it goes when the browser closes, as it should on a shared workstation."""
        lifetime = "" if seconds is None else f"; Max-Age={seconds}"
        response.headers.append("Set-Cookie", f"{self._prefix}{name}={value}; {self._attributes}{lifetime}")

    def drop(self, response: Response, name: str) -> None:
        """Delete a cookie from the browser."""
        self.set(response, name, "", 0)
