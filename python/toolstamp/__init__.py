"""Decide and record an agent's tool calls, by signed manifests. This module cannot sign."""

from ._gate import Conversation, Gate
from ._native import ToolstampError
from ._types import (
    Arguments,
    Ask,
    CallOptions,
    CallResult,
    Decision,
    DeniedError,
    Json,
    Manifest,
    NoEffectError,
    Outcome,
    Provenance,
    Question,
    Reason,
    Verification,
)
from ._verifier import Verifier, canonicalize

__all__ = [
    "Arguments",
    "Ask",
    "CallOptions",
    "CallResult",
    "Conversation",
    "Decision",
    "DeniedError",
    "Gate",
    "Json",
    "Manifest",
    "NoEffectError",
    "Outcome",
    "Provenance",
    "Question",
    "Reason",
    "ToolstampError",
    "Verification",
    "Verifier",
    "canonicalize",
]
