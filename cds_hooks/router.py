"""The three routes of CDS Hooks: discovery, calling a service, and feedback."""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Sequence

from fastapi import APIRouter, Request, Response

from cds_hooks.bodies import BodyReader
from cds_hooks.errors import BadRequestError, OverloadedError, UnknownServiceError
from cds_hooks.http import json_body, json_response, parse_message, read_message
from cds_hooks.large_calls import LargeCallQueue
from cds_hooks.messages import Card, Discovery, Feedback, FeedbackBatch, HookRequest, HookResponse, Service


class Handler(ABC):
    """Answers one hook of one service.

    Several handlers may share a service's id. Whatever does not depend on the hook is then taken from the first:
    `request_type`, `take_feedback` and `fallback_response`.
    """

    service: Service
    # A subclass may parse the prefetch too. A call that does not fit it arrives as a plain HookRequest.
    request_type: type[HookRequest] | None = None

    @abstractmethod
    async def cards(self, request: HookRequest, http: Request) -> list[Card]:
        """Return the cards for a call. Raise a CdsHooksError to answer with its status."""

    @abstractmethod
    async def take_feedback(self, batch: list[Feedback]) -> None:
        """Record what clinicians did with cards. A client may send the same feedback more than once."""

    @abstractmethod
    def fallback_response(self) -> Response:
        """Return the response to a call that could not be read, because the service is overloaded."""


def router(handlers: Sequence[Handler], *, bodies: BodyReader, wait_for_memory: float) -> APIRouter:
    """Return the routes of these handlers' services. A large body waits `wait_for_memory` seconds to be read."""
    routes = APIRouter(prefix="/cds-services", tags=["CDS Hooks"])
    large_calls = LargeCallQueue()
    by_service: dict[str, dict[str, Handler]] = defaultdict(dict)
    for handler in handlers:
        if by_service[handler.service.id].setdefault(handler.service.hook, handler) is not handler:
            raise ValueError(f"{handler.service.id} has two handlers for {handler.service.hook}.")

    def first_handler(service_id: str) -> Handler:
        if service_id not in by_service:
            raise UnknownServiceError("There is no such service. GET /cds-services lists them.")
        return next(iter(by_service[service_id].values()))

    @routes.get("", responses={200: json_body(Discovery)})
    async def discover() -> Response:
        """List the services on offer, with their prefetch templates."""
        return json_response(Discovery(services=[handler.service for handler in handlers]))

    @routes.post(
        "/{service_id}",
        openapi_extra={"requestBody": json_body(HookRequest)},
        responses={200: json_body(HookResponse), 412: {"description": "Needed data cannot be had"}},
    )
    async def call(service_id: str, request: Request) -> Response:
        """Call a service, and return its cards for this hook."""
        first, by_hook = first_handler(service_id), by_service[service_id]
        try:
            async with bodies.read(request, wait_for_memory) as body, large_calls.turn(len(body)):
                message = await parse_message(body, HookRequest, try_first=first.request_type)
                if message.hook not in by_hook:
                    raise BadRequestError(f"This service answers these hooks only: {', '.join(by_hook)}.")
                return json_response(HookResponse(cards=await by_hook[message.hook].cards(message, request)))
        except OverloadedError:
            return first.fallback_response()

    @routes.post(
        "/{service_id}/feedback", response_class=Response, openapi_extra={"requestBody": json_body(FeedbackBatch)}
    )
    async def feedback(service_id: str, request: Request) -> Response:
        """Record what clinicians did with cards. Sending the same feedback twice is safe."""
        await first_handler(service_id).take_feedback((await read_message(request, FeedbackBatch)).feedback)
        return Response()

    return routes
