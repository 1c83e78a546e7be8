"""A hospital's other systems at one origin: a CDS client, an OpenID provider, and an EHR that checks SMART tokens.

Pass it to `Service` as the EHR, or put it on loopback with `serving`.
"""

import json
import secrets
import threading
import time
from base64 import urlsafe_b64encode
from contextlib import contextmanager
from functools import cache
from hashlib import sha256
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl

import httpx
import jwt
from cryptography.hazmat.primitives.asymmetric import ec, rsa

from tests.support.service import FaultyEhr


@cache
def private_key(kid):
    """Names that start with "rs" are RSA keys."""
    return rsa.generate_private_key(65537, 2048) if kid.startswith("rs") else ec.generate_private_key(ec.SECP384R1())


def algorithm_of(kid):
    return "RS384" if kid.startswith("rs") else "ES384"


def without_none(values):
    return {name: it for name, it in values.items() if it is not None}


class Hospital:
    def __init__(self, resources=(), origin="http://127.0.0.1:9"):
        self.origin, self.ehr = origin, FaultyEhr(list(resources))
        self.kids = ["es-1", "rs-1"]
        self.user = {"sub": "u-1", "preferred_username": "nurse", "roles": ["clinician"], "fhirUser": "Practitioner/1"}
        self.access_claims = None  # with these, a user's access token is a JWT
        self.readable = {}  # access token -> the ids of the patients that it may read, or None for all
        self.open_to_all = False  # whether FHIR answers without a token
        self.token_life = 300
        self.client_keys = None  # the JWKS registered for Backend Services
        self.discovery = {}  # laid over both documents
        self.fault = lambda request: None
        self.requests, self._codes, self._assertions = [], {}, set()

    @property
    def fhir_url(self):
        return f"{self.origin}/fhir"

    def settings(self, public_url="http://localhost"):
        """Return settings that turn on CDS clients, OpenID sign-in and SMART launch."""
        return {
            "public_url": public_url,
            "fhir_url": self.fhir_url,
            "cds_clients": [{"issuer": f"{self.origin}/cds", "jwks_urls": [f"{self.origin}/keys"]}],
            "oidc_issuer": self.origin,
            "oidc_audience": "sepsis-api",
            "oidc_client_id": "pages",
            "smart_client_id": "app",
        }

    def sign(self, claims, kid="es-1", key=None, **header):
        now = int(time.time())
        claims = without_none({"iss": self.origin, "iat": now, "exp": now + 300} | claims)
        return jwt.encode(claims, private_key(key or kid), algorithm_of(key or kid), {"kid": kid} | header)

    def client_token(self, url, kid="es-1", key=None, header=None, **claims):
        claims = {"iss": f"{self.origin}/cds", "aud": url, "jti": secrets.token_hex()} | claims
        return self.sign(claims, kid, key, **{"jku": f"{self.origin}/keys"} | (header or {}))

    def bearer(self, *roles, **claims):
        return self.sign(self.user | {"aud": "sepsis-api", "roles": roles} | claims)

    def access_token(self, patients=None):
        token = f"secret-token-{secrets.token_hex()}"
        self.readable[token] = patients
        return token

    def asked(self, path):
        return [it for it in self.requests if it.url.path.endswith(path)]

    def __call__(self, request):
        self.requests.append(request)
        if (answer := self.fault(request)) is not None:
            return answer
        path = request.url.path
        if "/.well-known/" in path:
            links = {
                "jwks_uri": "/keys",
                "authorization_endpoint": "/authorize",
                "token_endpoint": "/token",
                "issuer": "",
            }
            described = {name: self.origin + it for name, it in links.items()} | self.discovery
            return httpx.Response(200, json=without_none(described))
        if path == "/keys":
            return httpx.Response(200, json={"keys": list(map(_jwk, self.kids))})
        if path == "/authorize":
            return self._authorize(dict(request.url.params))
        if path == "/token":
            return self._token(dict(parse_qsl(request.content.decode())))
        return self._fhir(request)

    def _authorize(self, query):
        """The user is signed in already. A launch's id is its patient's."""
        self._codes[code := secrets.token_hex()] = query
        back = httpx.URL(query["redirect_uri"], params={"code": code, "state": query["state"]})
        return httpx.Response(302, headers={"Location": str(back)})

    def _token(self, form):
        granted = {"token_type": "Bearer", "expires_in": self.token_life}
        if form["grant_type"] == "client_credentials":
            if not self._is_registered(form["client_assertion"]):
                return httpx.Response(401, json={"error": "invalid_client"})
            return httpx.Response(200, json=granted | {"access_token": self.access_token()})
        query = self._codes.pop(form["code"], {})
        challenge = urlsafe_b64encode(sha256(form["code_verifier"].encode()).digest()).decode().rstrip("=")
        if (query.get("code_challenge"), query.get("redirect_uri")) != (challenge, form["redirect_uri"]):
            return httpx.Response(400, json={"error": "invalid_grant"})
        patient = query.get("launch")
        granted["id_token"] = self.sign({"aud": query["client_id"], "nonce": query["nonce"]} | self.user)
        access_token = self.sign(self.access_claims) if self.access_claims else self.access_token([patient])
        return httpx.Response(200, json=granted | {"access_token": access_token, "patient": patient})

    def _is_registered(self, assertion):
        try:
            key = jwt.PyJWKSet.from_dict(self.client_keys)[jwt.get_unverified_header(assertion)["kid"]]
            claims = jwt.decode(assertion, key, ["RS384", "ES384"], audience=f"{self.origin}/token")
        except (jwt.PyJWTError, KeyError):
            return False
        fresh = claims["jti"] not in self._assertions and claims["exp"] <= time.time() + 300
        self._assertions.add(claims["jti"])
        return fresh and claims["iss"] == claims["sub"] == "backend"

    def _fhir(self, request):
        token = request.headers.get("authorization", "").removeprefix("Bearer ")
        if token not in self.readable and (token or not self.open_to_all):
            return httpx.Response(401)
        if (patients := self.readable.get(token)) is not None:
            query = dict(request.url.params) | dict(parse_qsl(request.content.decode()))
            patient_id = query.get("patient") or query.get("_id") or request.url.path.rpartition("/")[2]
            if patient_id not in patients and not request.url.path.endswith(f"/fhir/{self.user.get('fhirUser')}"):
                return httpx.Response(403)
        return self.ehr(request)

    @contextmanager
    def serving(self):
        """Serve the hospital on loopback, in a thread. Its origin becomes the server's."""
        with serving(self) as self.origin:
            yield self


def _jwk(kid):
    public = private_key(kid).public_key()
    return json.loads(jwt.get_algorithm_by_name(algorithm_of(kid)).to_jwk(public)) | {"kid": kid}


@contextmanager
def serving(answer):
    """Serve a function from httpx's request to its response on loopback, and yield the server's origin."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            body = self.rfile.read(int(self.headers.get("content-length", 0)))
            response = answer(
                httpx.Request(self.command, origin + self.path, headers=self.headers.items(), content=body)
            )
            self.send_response(response.status_code)
            for name, value in response.headers.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(response.content)

        do_POST = do_PUT = do_GET

        def log_message(self, *_):
            pass

    class Server(ThreadingHTTPServer):
        request_queue_size = 128

    with Server(("127.0.0.1", 0), Handler) as server:
        origin = f"http://127.0.0.1:{server.server_port}"
        thread = threading.Thread(target=server.serve_forever, args=[0.02])
        thread.start()
        try:
            yield origin
        finally:
            server.shutdown()
            thread.join()
