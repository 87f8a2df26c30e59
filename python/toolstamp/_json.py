"""Turns Python's text and values into the bytes that the verifier reads."""

import hashlib
import json
from collections.abc import Mapping

from . import _native


def _members(value: object) -> dict[object, object]:
    if isinstance(value, Mapping):
        return dict(value)
    raise TypeError(f"a value is of type {type(value).__name__}, which JSON cannot hold")


_encode = json.JSONEncoder(
    ensure_ascii=False, allow_nan=False, separators=(",", ":"), default=_members
).encode

NOT_JSON = (TypeError, ValueError, RecursionError)
"""What `json_bytes` raises for a value that JSON cannot hold."""


def json_bytes(source: object) -> bytes:
    """Text is taken as JSON text. One byte past the reader's limit is enough to be refused."""
    limit = _native.MAX_BYTES + 1
    if isinstance(source, bytes):
        return source[:limit]
    text = source if isinstance(source, str) else _encode(source)
    # Half a character becomes bytes that are not UTF-8, which the reader refuses.
    return text[:limit].encode(errors="surrogatepass")[:limit]


def whole(name: object) -> str:
    """A name that a model chose, with a stand-in for half a character, so that it can be logged."""
    return str(name).encode(errors="replace").decode()


def digest_of(output: object) -> str | None:
    """Over the bytes of text, or the RFC 8785 bytes of other JSON. Anything else has none."""
    try:
        if not isinstance(output, str | bytes):
            output = _native.canonical_result(json_bytes(output))
        raw = output.encode() if isinstance(output, str) else output
    except (*NOT_JSON, _native.ToolstampError):
        return None
    return f"sha256:{hashlib.sha256(raw).hexdigest()}"
