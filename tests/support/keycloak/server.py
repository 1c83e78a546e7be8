"""Real Keycloak, set up as docs/access.md says and no further."""

import os
import signal
import subprocess
from contextlib import contextmanager
from pathlib import Path
from uuid import uuid4

import httpx

from tests.support.fleet import eventually
from tests.support.postgresql import free_port

PASSWORD = "correct horse"
CLIENT, SECRET, AUDIENCE = "sepsis-pages", "a-secret-of-the-test", "sepsis-cds"
USERS = {"aokafor": ("Ada", "Okafor", ["icu-staff"]), "porter": ("Pat", "Porter", [])}


class Keycloak:
    def __init__(self, origin, process, log):
        self.origin, self._process, self._log = origin, process, log

    def new_realm(self, public_url):
        """Return the service's settings for a realm of its own, once Keycloak is up."""
        eventually(self._is_up, within=600)
        name = uuid4().hex
        audience = {"included.custom.audience": AUDIENCE, "access.token.claim": "true"}
        client = {
            "clientId": CLIENT,
            "secret": SECRET,
            "redirectUris": [f"{public_url}/callback"],
            "directAccessGrantsEnabled": True,
            "protocolMappers": [
                {
                    "name": "aud",
                    "protocol": "openid-connect",
                    "protocolMapper": "oidc-audience-mapper",
                    "config": audience,
                }
            ],
        }
        users = [
            {
                "username": username,
                "firstName": given,
                "lastName": family,
                "email": f"{username}@hospital.example",
                "enabled": True,
                "realmRoles": roles,
                "credentials": [{"type": "password", "value": PASSWORD}],
            }
            for username, (given, family, roles) in USERS.items()
        ]
        realm = {"realm": name, "enabled": True, "clients": [client], "users": users}
        realm |= {"roles": {"realm": [{"name": "icu-staff"}]}, "accessTokenLifespan": 3600}
        admin = self._token("master", client_id="admin-cli", username="admin", password="admin")
        headers = {"Authorization": f"Bearer {admin}"}
        httpx.post(f"{self.origin}/admin/realms", json=realm, headers=headers, timeout=120).raise_for_status()
        return {
            "public_url": public_url,
            "oidc_issuer": f"{self.origin}/realms/{name}",
            "oidc_client_id": CLIENT,
            "oidc_client_secret": SECRET,
            "oidc_audience": AUDIENCE,
            "oidc_roles_claim": "realm_access.roles",
            "oidc_roles": {"icu-staff": "clinician"},
        }

    def access_token(self, settings, username):
        realm = settings["oidc_issuer"].rpartition("/")[2]
        return self._token(realm, client_id=CLIENT, client_secret=SECRET, username=username, password=PASSWORD)

    def _token(self, realm, **form):
        url = f"{self.origin}/realms/{realm}/protocol/openid-connect/token"
        answer = httpx.post(url, data={"grant_type": "password", **form}, timeout=120)
        return answer.raise_for_status().json()["access_token"]

    def _is_up(self):
        assert self._process.poll() is None, f"Keycloak did not start:\n{self._log.read_text()[-2000:]}"
        return "Listening on" in self._log.read_text()


@contextmanager
def keycloak_starting(log):
    """It is not waited for until it is first used, so that other servers can start meanwhile."""
    port = free_port()
    run = ["sh", str(Path(__file__).with_name("run")), str(port)]
    with log.open("w") as out, subprocess.Popen(run, stdout=out, stderr=out, start_new_session=True) as process:
        try:
            yield Keycloak(f"http://127.0.0.1:{port}", process, log)
        finally:
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)
