"""SMART's EHR launch: a clinician comes from one patient's chart, and may see that patient."""

import asyncio
import re
from collections.abc import Callable
from contextlib import suppress

import httpx
import msgspec
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response

from app.access.authentication import Authentication
from app.access.caller import Caller, printable
from app.access.code_flow import Attempt, CodeFlow, SignInRefusedError
from app.access.openid import ALGORITHMS, Claims, full_name
from app.access.sessions import new_tab
from app.errors import AuthServerError, FhirServerError
from app.links import patient_page, with_query
from app.oauth import OPENID, SMART, AuthServer, Tokens, require_trusted
from app.sources.fhir.client.requests import FhirClient
from app.sources.fhir.resources import Patient
from cds_hooks import InvalidTokenError, unverified
from cds_hooks.responses import fetch_short

# Takes a server's URL and a token. Returns None for a server that is not configured.
ClientFor = Callable[[str | None, str | None], FhirClient | None]
NAME_TIMEOUT = 2.0  # seconds; the chart opens without the user's name rather than late
_CLINICIAN = re.compile(r"(?P<server>.*/)?(?P<reference>Practitioner(Role)?/[^/]+)")


class _HumanName(msgspec.Struct):
    text: str = ""
    given: list[str] = []
    family: str = ""


class _Reference(msgspec.Struct):
    display: str = ""


class _Clinician(msgspec.Struct):
    """The fields of a Practitioner or a PractitionerRole that hold its name."""

    name: list[_HumanName] = []
    practitioner: _Reference | None = None


class Launch:
    """Takes a clinician from the EHR to their patient's page."""

    def __init__(
        self, authentication: Authentication, flow: CodeFlow, http: httpx.AsyncClient, client_for: ClientFor
    ) -> None:
        self._authentication, self._flow, self._http, self._client_for = authentication, flow, http, client_for
        self._settings = authentication.settings

    async def begin(self, fhir_server: str, launch: str) -> Response:
        """Send the browser to the EHR's authorization server."""
        if not launch:
            raise SignInRefusedError("Open this page from the patient's chart in the EHR.")
        server, client_id = await self._authorization_server(fhir_server)
        query = {"client_id": client_id, "scope": self._settings.smart_scope, "launch": launch, "aud": fhir_server}
        return self._flow.begin(server, query, fhir_server=fhir_server, next="/")

    async def finish(self, request: Request, attempt: Attempt, fhir_server: str, code: str) -> Response:
        """Begin the tab's session. The user's token proves that they may read the patient, and is not kept."""
        server, client_id = await self._authorization_server(fhir_server)
        tokens = await self._flow.redeem(server, attempt, code, client_id, self._settings.smart_client_secret)
        claims = await self._user_claims(server, tokens.id_token or "", fhir_server, client_id)
        if claims.get("nonce", attempt.nonce) != attempt.nonce:  # SMART does not require the EHR to echo it
            raise InvalidTokenError("it is from another sign-in")
        user = _CLINICIAN.fullmatch(printable(claims.get("fhirUser") or claims.get("profile")))
        if not user:  # a patient portal can launch apps too
            raise SignInRefusedError("These pages are for clinicians, and the EHR did not say that you are one.")
        client = self._client_for(fhir_server, tokens.access_token)
        assert client
        source, patient_id = str(client.base), await _readable_patient(client, tokens.patient)
        user_url = user[0] if "://" in user[0] else source + user[0]
        name = full_name(claims)
        if not name and user_url == source + user["reference"]:  # the token goes to its own server only
            name = await self._name_at(user_url, tokens)
        caller = Caller(
            f"user {user_url}",
            frozenset(["clinician"]),
            (source, patient_id),
            display_name=name or user["reference"],
            tab=new_tab(),
        )
        response = RedirectResponse(with_query(patient_page(source, patient_id), tab=caller.tab), 303)
        await asyncio.to_thread(self._authentication.sessions.launch, request, response, caller, tokens.expires_in)
        return response

    async def _authorization_server(self, fhir_server: str) -> tuple[AuthServer, str]:
        client = self._client_for(fhir_server, None)
        if not (client and self._settings.smart_client_id):
            raise SignInRefusedError("This service is not set up to be launched from that EHR.")
        if not self._settings.may_send_token_to(str(client.base)):
            raise AuthServerError("the EHR is at a plain HTTP address that is not in plain_http_origins")
        server = await AuthServer.discover(self._http, str(client.base), SMART, self._settings.auth_origins)
        return server, self._settings.smart_client_id

    async def _user_claims(self, server: AuthServer, id_token: str, fhir_server: str, client_id: str) -> Claims:
        issuer, origins = server.issuer or str(unverified(id_token)[1].get("iss")), self._settings.auth_origins
        if not server.has_endpoint("jwks_uri"):  # as before SMART 2
            trusted_issuer = require_trusted(issuer, [fhir_server, *origins], "issuer")
            server = await AuthServer.discover(self._http, trusted_issuer, OPENID, origins)
        keys, key_urls = self._authentication.keys, [server.url("jwks_uri")]
        return await keys.verified(id_token, key_urls, ALGORITHMS, issuer=issuer, audience=client_id)

    async def _name_at(self, user_url: str, tokens: Tokens) -> str | None:
        """Return the name in the user's own resource, which the `fhirUser` scope lets them read."""
        headers = {"Authorization": f"Bearer {tokens.access_token}", "Accept": "application/fhir+json"}
        with suppress(httpx.HTTPError, httpx.InvalidURL, TimeoutError, msgspec.DecodeError, UnicodeDecodeError):
            async with asyncio.timeout(NAME_TIMEOUT):
                response = await fetch_short(self._http, self._http.build_request("GET", user_url, headers=headers))
            clinician = msgspec.json.decode(response.raise_for_status().content, type=_Clinician)
            names = [name.text or " ".join([*name.given, name.family]) for name in clinician.name]
            names += [clinician.practitioner.display] if clinician.practitioner else []
            return printable(names[0]).strip() if names else None
        return None


async def _readable_patient(client: FhirClient, patient_id: str | None) -> str:
    with suppress(FhirServerError):
        patient = await client.read("Patient", patient_id) if patient_id else None
        if patient_id and isinstance(patient, Patient) and patient.id == patient_id:
            return patient_id
    raise SignInRefusedError("The EHR named no patient, or did not let you read their chart.")
