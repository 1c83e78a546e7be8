"""`serve` and `new-key`."""

import sys
from typing import Annotated

import typer

from app.cli.arguments import site_of
from app.errors import ConfigurationError


def serve(
    context: typer.Context,
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535)] = 8000,
    no_auth: Annotated[bool, typer.Option("--no-auth", help="Ask for no key. Loopback only.")] = False,
) -> None:
    """Run the service."""
    import gc

    import uvicorn

    from app.api.guard import is_loopback
    from app.api.service import create_app

    if no_auth and not is_loopback(host):
        raise ConfigurationError("--no-auth works on loopback only. To listen elsewhere, run `sepsis-cds new-key`.")
    site = site_of(context)
    if not no_auth and not site.settings.api_keys:
        print("No API key is set, so only /health will answer. Run `sepsis-cds new-key`.", file=sys.stderr)
    api = create_app(site, no_auth=no_auth)
    gc.freeze()  # or every full collection would walk the libraries again, in the middle of a request
    uvicorn.run(api, host=host, port=port, access_log=False, server_header=False)  # a path may name a patient


def new_key() -> None:
    """Make an API key. The caller gets the key, and the service only its hash."""
    from app.api.keys import key_hash, new_key

    key = new_key()
    print(f"The caller sends:   Authorization: Bearer {key}")
    print(f"The service needs:  SEPSIS_CDS_API_KEYS={key_hash(key)}")
