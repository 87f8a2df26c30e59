"""Turns a call of a Python function into named arguments that JSON can hold, and back."""

import copy
import dataclasses
import inspect
from collections.abc import Callable, Mapping
from contextlib import suppress
from datetime import date, time, timedelta
from decimal import Decimal
from enum import Enum
from inspect import Parameter
from pathlib import PurePath
from uuid import UUID

from ._types import Json

_RECEIVERS = ("self", "cls")
_CONTEXTS = {
    ("agents", "RunContextWrapper"),
    ("fastmcp", "Context"),
    ("langgraph", "ToolRuntime"),
    ("mcp", "Context"),
    ("pydantic_ai", "RunContext"),
}
"""By package, the classes of what an SDK passes to a tool beside the model's arguments."""
_INJECTED = (
    "RunnableConfig",
    "InjectedToolArg",
    "InjectedToolCallId",
    "InjectedState",
    "InjectedStore",
)
"""LangChain marks such a parameter by its annotation."""


class Signature:
    """The parameters of a guarded function."""

    def __init__(self, function: Callable[..., object]) -> None:  # type: ignore[explicit-any]
        self._signature = inspect.signature(function)
        self._parameters = self._signature.parameters
        kinds = {parameter.kind: name for name, parameter in self._parameters.items()}
        if Parameter.VAR_POSITIONAL in kinds:
            name = kinds[Parameter.VAR_POSITIONAL]
            raise TypeError(f"a tool's arguments have names, so its function cannot take *{name}")
        self._rest = kinds.get(Parameter.VAR_KEYWORD)
        self._unjudged = {
            *(name for name in list(self._parameters)[:1] if name in _RECEIVERS),
            *(
                name
                for name, parameter in self._parameters.items()
                if any(mark in str(parameter.annotation) for mark in _INJECTED)
            ),
        }

    def split(
        self, args: tuple[object, ...], kwargs: Mapping[str, object]
    ) -> tuple[dict[str, object], dict[str, object], inspect.BoundArguments]:
        """The arguments to judge, without and with each `None` that is its parameter's default."""
        bound = self._signature.bind(*args, **kwargs)
        every = {name: plain(value) for name, value in self._named(bound).items()}
        defaults = {name for name, one in self._parameters.items() if one.default is None}
        given = {k: v for k, v in every.items() if not (v is None and k in defaults)}
        return given, every, bound

    def joined(
        self, bound: inspect.BoundArguments, judged: Mapping[str, Json]
    ) -> inspect.BoundArguments:
        """The same call with nothing but the arguments that were judged."""
        given, rest = self._named(bound), {}
        for name, value in judged.items():
            if name in self._parameters and name not in (*self._unjudged, self._rest):
                bound.arguments[name] = _restored(given.get(name), value)
            else:
                rest[name] = _restored(given.get(name), value)
        if self._rest:
            bound.arguments[self._rest] = rest
        return bound

    def _named(self, bound: inspect.BoundArguments) -> dict[str, object]:
        named = {
            name: value
            for name, value in bound.arguments.items()
            if name not in (*self._unjudged, self._rest) and not _is_context(value)
        }
        return {**bound.arguments.get(self._rest or "", {}), **named}


def plain(value: object) -> object:
    """A value as a model would have written it. What has no such spelling stays, to be denied."""
    match value:
        case Enum():
            return plain(value.value)
        case str() | int() | float() | None:
            return value
        case Mapping():
            return {plain(key): plain(one) for key, one in value.items()}
        case list() | tuple() | set() | frozenset():
            return [plain(one) for one in value]
        case date() | time():
            return value.isoformat()
        case PurePath() | UUID():
            return str(value)
        case Decimal():
            return float(value) if Decimal(str(float(value))) == value else str(value)
    if dump := getattr(value, "model_dump", None):
        return dump(mode="json", by_alias=True, round_trip=True)
    if dataclasses.is_dataclass(value):
        return {
            field.name: plain(getattr(value, field.name)) for field in dataclasses.fields(value)
        }
    if type(value).__module__.startswith("pydantic") or isinstance(value, timedelta):
        with suppress(ImportError):
            from pydantic_core import to_jsonable_python

            return to_jsonable_python(value)
    return value


def _restored(given: object, judged: Json) -> object:
    """A copy of the value in its own type, with the paths in it as they were judged."""
    match given, judged:
        case Enum(), _:
            return given
        case PurePath(), str():
            return type(given)(judged)
        case (list() | tuple() | set() | frozenset(), list()) if len(given) == len(judged):
            return getattr(given, "_make", type(given))(map(_restored, given, judged))
        case Mapping(), dict():
            keys = {str(plain(key)): key for key in given}
            return {keys.get(k, k): _restored(given.get(keys.get(k)), v) for k, v in judged.items()}
        case str() | None, _:
            return judged
    restored = copy.deepcopy(given)
    if isinstance(judged, dict) and isinstance(before := plain(given), dict):
        fields = getattr(type(given), "model_fields", {})
        names = {field.serialization_alias: name for name, field in fields.items()}
        for key in (key for key in judged if judged[key] != before.get(key)):
            name = names.get(key, key)
            object.__setattr__(restored, name, _restored(getattr(given, name, None), judged[key]))
    return restored


def _is_context(value: object) -> bool:
    kinds = type(value).__mro__
    return any((kind.__module__.partition(".")[0], kind.__name__) in _CONTEXTS for kind in kinds)
