"""Converts one patient's resources, keyed by type and id, to and from the bytes that are stored."""

import math
import zlib
from collections.abc import Collection
from hashlib import blake2b, sha256
from typing import Any

import msgspec
import zstandard

from app.sources.fhir import resources as fhir
from app.sources.fhir.read.decoding import decode
from app.sources.fhir.read.record import Records

Resources = dict[tuple[type, str], Any]

QUICKLY, TIGHTLY = 1, 6  # Zstandard's levels: for what the next poll replaces, and for what is kept


def as_bundle(resources: Resources) -> bytes:
    """Return the resources as JSON, in one order, so that the same resources are the same bytes."""
    ordered = sorted(resources, key=lambda key: (key[1], key[0].__name__))
    return msgspec.json.encode(fhir.Bundle(entry=tuple([fhir.Entry(resource=resources[key]) for key in ordered])))


def digest(resources: Resources) -> str:
    """Return a short text that changes when any of the resources does."""
    return blake2b(as_bundle(resources), digest_size=16).hexdigest()


def packed(resources: Resources, level: int = TIGHTLY) -> bytes:
    """Return the resources as compressed FHIR."""
    return zstandard.compress(as_bundle(resources), level)


def unpacked(blob: bytes | None) -> Resources:
    """Return the resources that were packed: with Zstandard, or by release 0.1.0 with zlib."""
    if not blob:
        return {}
    return resources_in(
        zstandard.decompress(blob) if blob.startswith(zstandard.FRAME_HEADER) else zlib.decompress(blob)
    )


def resources_in(bundle_json: bytes) -> Resources:
    """Return the resources of a Bundle that we wrote ourselves."""
    bundle = decode(bundle_json, max_entries=math.inf)
    assert isinstance(bundle, fhir.Bundle)
    found = (entry.resource for entry in bundle.entry if entry.resource)
    return {key_of(resource): resource for resource in found}


def key_of(resource: Any) -> tuple[type, str]:
    """Return a resource's type and id. One with no id is keyed by a digest of its content."""
    return type(resource), str(resource.id or sha256(msgspec.json.encode(resource)).hexdigest())


def as_records(resources: Resources, gaps: Collection[str] = ()) -> Records:
    """Return the resources in the form that the FHIR reader takes."""
    records = Records()
    records.add_page(fhir.Bundle(entry=tuple([fhir.Entry(resource=resource) for resource in resources.values()])))
    records.gaps.update(gaps)
    return records


def of_types(resources: Resources, *types: type) -> Resources:
    """Return the resources of these types."""
    return {key: resource for key, resource in resources.items() if key[0] in types}
