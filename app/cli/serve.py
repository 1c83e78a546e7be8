"""The `serve`, `worker` and `purge` commands."""

import sys
from typing import Annotated

import typer

from app.cli.arguments import site_of
from app.cli.registry import user
from app.errors import ConfigurationError

FINISH_CALLS_WITHIN = 5  # seconds after SIGTERM


def serve(
    context: typer.Context,
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535)] = 8000,
    no_auth: Annotated[bool, typer.Option("--no-auth", help="Ask for no key. Loopback only.")] = False,
    demo: Annotated[
        bool, typer.Option("--demo", help="Let simulated models raise cards. Loopback and simulated patients only.")
    ] = False,
) -> None:
    """Run the service."""
    import gc

    import uvicorn

    from app.logs import log, log_as_json
    from app.service import create_app
    from app.settings import is_loopback

    if no_auth and not is_loopback(host):
        raise ConfigurationError("--no-auth works on loopback only. To listen elsewhere, run `sepsis-cds new-key`.")
    if demo and not is_loopback(host):
        raise ConfigurationError("--demo works on loopback only, since its cards come from unvalidated models.")
    site = site_of(context, demo=demo)
    log_as_json()
    settings = site.settings
    if not (no_auth or settings.api_keys or settings.cds_clients or settings.oidc_issuer or settings.smart_client_id):
        log.warning("No API key is set, so only /health and /ready will answer. Run `sepsis-cds new-key`.")
    site.wait_for_database()
    api = create_app(site, no_auth=no_auth)
    sys.setswitchinterval(0.001)  # a hook needs the interpreter dozens of times, and waits this long for each
    gc.freeze()  # or every full collection would walk the libraries again, in the middle of a request
    # No access log: a path may name a patient. h11, since httptools would take headers of any size.
    uvicorn.run(
        api,
        host=host,
        port=port,
        http="h11",
        access_log=False,
        log_config=None,
        server_header=False,
        timeout_graceful_shutdown=FINISH_CALLS_WITHIN,
    )


def worker(context: typer.Context) -> None:
    """Poll a share of the census. For sites on PostgreSQL; run as many as the unit needs."""
    import asyncio
    import gc
    from contextlib import suppress

    from app.logs import log_as_json
    from app.polling.worker import work
    from app.registry.serving import following

    site = site_of(context)
    log_as_json()
    site.wait_for_database()
    gc.freeze()  # as in `serve`
    with suppress(asyncio.CancelledError), following(site.refresh_models, site.config):
        asyncio.run(work(site))


def purge(
    context: typer.Context,
    patient: Annotated[str, typer.Argument(help="The patient's id.")],
    source: Annotated[str | None, typer.Option(help="The FHIR base URL, if several use that id.")] = None,
) -> None:
    """Delete everything stored about one patient."""
    import time
    from contextlib import closing

    from app.store.purge import purge

    with closing(site_of(context, uses_models=False).database) as database:
        purge(database, patient, source, user(), time.time())
    print("Purged.")
