"""The service's own key pairs, with which it authenticates to an EHR."""

import json
import os
from base64 import urlsafe_b64encode
from collections.abc import Iterable
from hashlib import sha256
from pathlib import Path
from typing import Any

import jwt
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec, rsa

from app.errors import ConfigurationError, ConflictError

_PUBLIC_MEMBERS = ("crv", "e", "kty", "n", "x", "y")  # in the order of RFC 7638


class SigningKey:
    """An RS384 or ES384 private key from a PEM file. Its id is its RFC 7638 thumbprint."""

    def __init__(self, file: Path) -> None:
        try:
            key = serialization.load_pem_private_key(file.read_bytes(), None)
        except (OSError, ValueError, TypeError, UnsupportedAlgorithm):
            raise ConfigurationError(
                f"{file} is not an unencrypted PEM private key. Run `sepsis-cds new-keypair`."
            ) from None
        if isinstance(key, rsa.RSAPrivateKey) and key.key_size >= 2048:
            self.algorithm = "RS384"
        elif isinstance(key, ec.EllipticCurvePrivateKey) and isinstance(key.curve, ec.SECP384R1):
            self.algorithm = "ES384"
        else:
            raise ConfigurationError(f"{file} must hold an RSA key of 2,048 bits or more, or one on the curve P-384.")
        self._key = key
        members = jwt.get_algorithm_by_name(self.algorithm).to_jwk(key.public_key(), as_dict=True)
        self._public = {name: members[name] for name in _PUBLIC_MEMBERS if name in members}
        thumbprint = sha256(json.dumps(self._public, separators=(",", ":")).encode()).digest()
        self.id = urlsafe_b64encode(thumbprint).decode().rstrip("=")

    @property
    def jwk(self) -> dict[str, Any]:
        """Return the public half as a JSON Web Key."""
        return self._public | {"kid": self.id, "alg": self.algorithm, "use": "sig"}

    def sign(self, claims: dict[str, Any]) -> str:
        """Return a signed JWT with these claims, and the key's id in its header."""
        return jwt.encode(claims, self._key, self.algorithm, {"kid": self.id})


def key_set(keys: Iterable[SigningKey]) -> dict[str, Any]:
    """Return the keys' public halves as a JWKS document."""
    return {"keys": [key.jwk for key in keys]}


def make_key(file: Path, algorithm: str) -> SigningKey:
    """Generate a key and write it to a file that only its owner can read. An existing file is never replaced."""
    key = rsa.generate_private_key(65537, 3072) if algorithm == "RS384" else ec.generate_private_key(ec.SECP384R1())
    pem = key.private_bytes(serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    file.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
    try:
        with os.fdopen(os.open(file, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as stream:
            stream.write(pem)
    except FileExistsError:
        raise ConflictError(f"{file} exists, and an EHR may know us by it. For another key, give --out.") from None
    return SigningKey(file)
