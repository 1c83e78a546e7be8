"""Completes the OpenAPI document: FastAPI knows nothing of msgspec's schemas, our middleware or our error bodies."""

from collections.abc import Sequence
from typing import Any

import msgspec
from fastapi import FastAPI

from app.access.guard import OPEN_PATHS
from cds_hooks import json_body


class Refusal(msgspec.Struct):
    """The body of an error response. `detail` says what went wrong."""

    detail: str


def extend_openapi(api: FastAPI, messages: Sequence[type]) -> None:
    """Add these messages, the access rules and the error responses to the service's OpenAPI document."""
    generate = api.openapi

    def openapi() -> dict[str, Any]:
        document = generate()
        _, schemas = msgspec.json.schema_components([*messages, Refusal], ref_template="#/components/schemas/{name}")
        components = document.setdefault("components", {})
        components.setdefault("schemas", {}).update(schemas)
        bearer = "An API key, an OIDC access token, or under /cds-services a CDS client's JWT."
        components["securitySchemes"] = {"bearer": {"type": "http", "scheme": "bearer", "description": bearer}}
        for path, operations in document["paths"].items():
            for operation in operations.values():
                operation["security"] = [] if path in OPEN_PATHS else [{"bearer": []}]
                operation["responses"]["default"] = {"description": "Refused or failed", **json_body(Refusal)}
                if body := operation.get("requestBody"):  # one with no required field may be left out
                    name = body["content"].get("application/json", {}).get("schema", {}).get("$ref", "").split("/")[-1]
                    body.setdefault("required", bool(schemas.get(name, {}).get("required")))
        return document

    api.openapi = openapi  # type: ignore[method-assign]
