"""Discovery, and the call of a service."""

import asyncio
from codecs import BOM_UTF8
from collections.abc import Awaitable, Callable, Sequence

import msgspec
from fastapi import APIRouter, Request, Response

from cds_hooks.errors import BadRequestError, UnknownServiceError
from cds_hooks.http import json_body, json_response, read_body
from cds_hooks.messages import Card, Discovery, HookRequest, HookResponse, Service

Handler = Callable[[HookRequest], Awaitable[list[Card]]]


def router(services: Sequence[tuple[Service, Handler]], *, max_body_bytes: int) -> APIRouter:
    """One id may be listed under several hooks."""
    routes = APIRouter(prefix="/cds-services", tags=["CDS Hooks"])

    @routes.get("", responses={200: json_body(Discovery)})
    async def discover() -> Response:
        """The services on offer, with their prefetch templates."""
        return json_response(Discovery(services=[service for service, _ in services]))

    @routes.post(
        "/{service_id}",
        openapi_extra={"requestBody": json_body(HookRequest)},
        responses={200: json_body(HookResponse), 412: {"description": "Needed data cannot be had"}},
    )
    async def call(service_id: str, request: Request) -> Response:
        """Cards for one hook."""
        handlers = {service.hook: handler for service, handler in services if service.id == service_id}
        if not handlers:
            raise UnknownServiceError("There is no such service. GET /cds-services lists them.")
        message = await asyncio.to_thread(_decode, await read_body(request, max_body_bytes))
        if message.hook not in handlers:
            raise BadRequestError(f"This service answers these hooks only: {', '.join(handlers)}.")
        return json_response(HookResponse(cards=await handlers[message.hook](message)))

    return routes


def _decode(body: bytes) -> HookRequest:
    try:
        return msgspec.json.decode(body.removeprefix(BOM_UTF8), type=HookRequest)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise BadRequestError(f"This is not a CDS Hooks request: {error}") from None
