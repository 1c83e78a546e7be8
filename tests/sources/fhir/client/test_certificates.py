"""The system's certificate store is trusted, and a certificate fault is called one."""

import ssl
import threading
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, HTTPServer
from ipaddress import ip_address

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from tests.support.command import run


class NotFound(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_error(404)

    do_POST = do_GET

    def log_message(self, *arguments):
        pass


@pytest.fixture
def server(tmp_path):
    """An https server on loopback whose certificate, in hospital.pem, no public authority signed."""
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    name = x509.Name.from_rfc4514_string("CN=hospital")
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), 1, now - timedelta(1), now + timedelta(1))
        .add_extension(x509.SubjectAlternativeName([x509.IPAddress(ip_address("127.0.0.1"))]), critical=False)
        .sign(key, hashes.SHA256())
    )
    pem = serialization.Encoding.PEM
    (tmp_path / "hospital.pem").write_bytes(certificate.public_bytes(pem))
    secret = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    (tmp_path / "key.pem").write_bytes(secret)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(tmp_path / "hospital.pem", tmp_path / "key.pem")
    with HTTPServer(("127.0.0.1", 0), NotFound) as http:
        http.socket = context.wrap_socket(http.socket, server_side=True)
        threading.Thread(target=http.serve_forever, args=[0.01], daemon=True).start()
        yield f"https://127.0.0.1:{http.server_port}/fhir"
        http.shutdown()


@pytest.mark.parametrize("command", ["check", "export"])
def test_an_unknown_authority_is_named_until_the_system_trusts_it(server, tmp_path, monkeypatch, command):
    assert "certificate is not trusted (self" in run(command, server, "--out", tmp_path / "out").err
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "hospital.pem"))  # where OpenSSL looks for the system's store
    assert "answered 404" in run(command, server, "--out", tmp_path / "out").err
