"""The FHIR servers that the service may call."""

from collections import defaultdict
from dataclasses import replace

import httpx

from app.errors import ConfigurationError
from app.logs import log
from app.site import Site
from app.sources.fhir import resources as fhir
from app.sources.fhir.client.endpoint import Credentials, base_url, origin
from app.sources.fhir.client.requests import FhirClient, connection_pool

MAX_CACHED_SERVERS = 32


class EhrClients:
    """Provides clients for the configured servers, over one pool of connections."""

    def __init__(self, site: Site, transport: httpx.AsyncBaseTransport | None = None) -> None:
        self._site = site
        settings = site.settings
        client_urls = (url for client in settings.cds_clients for url in client.fhir_urls)
        bases = [base_url(url) for url in (settings.fhir_url, *settings.fhir_origins, *client_urls) if url]
        self._origins = set(map(origin, bases))
        # Every server that the settings name. Our own server's origin, if it is listed too, is not a second one.
        others = [base for base in bases if not (site.fhir_base and base == site.fhir_base.join("/"))]
        self.configured = {
            str(base) for base in (*others, *map(base_url, settings.fhir_profiles), site.fhir_base) if base
        }
        self._medications: dict[httpx.URL, dict[str, fhir.MedicationResource]] = defaultdict(dict)
        self.http = connection_pool(site.settings.fhir_timeout, transport)

    def client(self, url: str | None, token: str | None = None) -> FhirClient | None:
        """Return a client that sends the caller's token, or else ours.

        Returns None unless the server is at a configured origin, and one that this token may be sent to.
        """
        try:
            base = base_url(url or "")
        except ConfigurationError:
            return None
        if origin(base) not in self._origins:
            return None
        if token and not self._site.settings.may_send_token_to(str(base)):
            log.warning("A caller's token was not sent over plain HTTP. Use https, or see plain_http_origins.")
            return None
        if len(self._medications) > MAX_CACHED_SERVERS:
            self._medications.clear()
        endpoint = self._site.endpoint(str(base))
        if token:
            endpoint = replace(endpoint, credentials=Credentials(token))
        return FhirClient(self.http, endpoint, self._medications[base])
