"""Signing in without a real browser: an HTTP client between the service and a `Hospital`."""

import httpx
import pytest

from tests.support.service import Service


class Browser:
    """Keeps cookies, and follows redirects between the service and the hospital."""

    def __init__(self, service, hospital, origin="http://localhost"):
        self.service = service
        mounts = {origin: httpx.ASGITransport(service.api), hospital.origin: httpx.MockTransport(hospital)}
        self.http = httpx.AsyncClient(base_url=origin, mounts=mounts, transport=httpx.MockTransport(pytest.fail))

    def request(self, method, url, **more):
        return self.service.run(self.http.request(method, url, **more))

    def sign_in(self, url="/login"):
        """Follow the redirects, and return the response to the callback."""
        return self.request("GET", self.callback(url))

    def callback(self, url="/login"):
        return self.request("GET", self.request("GET", url).headers["location"]).headers["location"]


def browser_at(hospital, public_url="http://localhost", **settings):
    """Return a browser at a new service that needs sign-in and watches the patients p and q."""
    settings = hospital.settings(public_url) | {"fhir_token": hospital.access_token()} | settings
    service = Service(hospital, no_auth=False, **settings)
    service.request("PUT", "/v1/census", json={"patients": ["p", "q"]}, token=hospital.bearer("admin"))
    return Browser(service.poll(), hospital, public_url)


def launch(hospital, patient="p"):
    """Return the address at which the EHR launches the service from this patient's chart."""
    return f"/launch?iss={hospital.fhir_url}&launch={patient}"
