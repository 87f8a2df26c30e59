"""Provenance and canonical JSON."""

import json
from collections.abc import Iterable

from . import _native
from ._json import json_bytes
from ._types import Verification


class Verifier:
    """Verifies documents under the public keys in `trust`: SPKI PEM, or `ssh-ed25519` lines."""

    def __init__(self, trust: Iterable[str | bytes]) -> None:
        if isinstance(trust, str | bytes):
            raise TypeError("trust must be a list of public keys")
        keys = [key.encode() if isinstance(key, str) else key for key in trust]
        self._native = _native.Verifier([(f"trust[{at}].pub", key) for at, key in enumerate(keys)])

    def verify(self, document: str | bytes) -> Verification:
        """Pass the file as it was read: parsing it would hide a duplicate key."""
        return Verification(**json.loads(self._native.verify(json_bytes(document))))


def canonicalize(document: object) -> str:
    """The RFC 8785 text of a value. A string or bytes are read as JSON text."""
    return _native.canonicalize(json_bytes(document))
