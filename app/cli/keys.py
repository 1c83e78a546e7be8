"""The `new-key` and `new-keypair` commands."""

import json
import sys
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer


class Role(StrEnum):
    """What an API key may do."""

    CLINICIAN = "clinician"
    ADMIN = "admin"
    MONITORING = "monitoring"


class Algorithm(StrEnum):
    """The signing algorithms that SMART Backend Services allows."""

    RS384 = "RS384"
    ES384 = "ES384"


def new_key(
    role: Annotated[
        list[Role] | None, typer.Option(help="The key's role. Repeat it for several. Default: clinician.")
    ] = None,
) -> None:
    """Create an API key.

    Give the key to the caller, and put its hash in the service's settings. The key is not stored anywhere.
    """
    from app.access.keys import key_hash, new_key

    key, roles = new_key(), "+".join(dict.fromkeys(role or [Role.CLINICIAN]))
    print(f"The caller sends:   Authorization: Bearer {key}")
    print(f"The service needs:  SEPSIS_CDS_API_KEYS={key_hash(key)}:{roles}")


def new_keypair(
    context: typer.Context,
    out: Annotated[
        Path | None,
        typer.Option(help="The file for the private key. Default: signing-key.pem in the service's home folder."),
    ] = None,
    algorithm: Annotated[
        Algorithm, typer.Option(case_sensitive=False, help="The signing algorithm.")
    ] = Algorithm.RS384,
) -> None:
    """Create the key pair for SMART Backend Services, and print the public key as a JWKS."""
    from app.settings import SIGNING_KEY, load_settings
    from app.signing import key_set, make_key

    file = out or load_settings(context.obj).home / SIGNING_KEY
    print(json.dumps(key_set([make_key(file, algorithm)]), indent=2))
    advice = "List it in signing_keys, and register" if out else "Register"
    print(f"The private key is in {file}. {advice} /.well-known/jwks.json with the EHR.", file=sys.stderr)
