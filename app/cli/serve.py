"""The `serve`, `worker` and `purge` commands."""

import sys
from typing import Annotated

import typer

from app.cli.arguments import current_user, site_of
from app.errors import ConfigurationError

FINISH_CALLS_WITHIN = 5  # seconds after SIGTERM


def serve(
    context: typer.Context,
    host: Annotated[str, typer.Option(metavar="ADDRESS", help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="The port to listen on.")] = 8000,
    no_auth: Annotated[
        bool, typer.Option("--no-auth", help="Turn authentication off. Only for callers on this computer.")
    ] = False,
    demo: Annotated[
        bool,
        typer.Option(
            "--demo",
            help="Let unvalidated models raise alerts. Only for simulated patients, and callers on this computer.",
        ),
    ] = False,
) -> None:
    """Run the service: CDS Hooks, the REST API and the web pages."""
    import gc

    import uvicorn

    from app.logs import log, log_as_json
    from app.service import create_app
    from app.settings import is_loopback

    if no_auth and not is_loopback(host):
        raise ConfigurationError(
            "--no-auth works on loopback only (127.0.0.1). To listen elsewhere, create a key with `sepsis-cds new-key`."
        )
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
    """Poll the ICU census, for a site on PostgreSQL.

    Run as many workers as the site needs: they divide the patients among them. On SQLite, `serve` does the polling.
    """
    import asyncio
    import gc
    from contextlib import suppress

    from app.logs import log_as_json
    from app.polling.worker import work
    from app.registry.serving import following_registry

    site = site_of(context)
    log_as_json()
    site.wait_for_database()
    gc.freeze()  # as in `serve`
    with suppress(asyncio.CancelledError), following_registry(site.refresh_models, site.config):
        asyncio.run(work(site))


def purge(
    context: typer.Context,
    patient: Annotated[str, typer.Argument(help="The patient's id.")],
    source: Annotated[
        str | None,
        typer.Option(metavar="URL", help="The patient's FHIR server, if several have a patient with that id."),
    ] = None,
) -> None:
    """Delete everything stored about one patient."""
    import time
    from contextlib import closing

    from app.store.purge import purge

    with closing(site_of(context, uses_models=False).database) as database:
        purge(database, patient, source, current_user(), time.time())
    print("Everything stored about that patient is deleted. The audit trail is kept, without their id.")
