"""Turns a call of a Python function into named arguments, and back."""

import inspect
from collections.abc import Callable, Mapping
from inspect import Parameter

from ._types import Json

_RECEIVERS = ("self", "cls")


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
        self._receiver = next((n for n in list(self._parameters)[:1] if n in _RECEIVERS), None)

    def split(
        self, args: tuple[object, ...], kwargs: Mapping[str, object]
    ) -> tuple[dict[str, object], inspect.BoundArguments]:
        """The arguments to judge. `None` for a parameter whose default is `None` is left out."""
        bound = self._signature.bind(*args, **kwargs)
        named = {
            name: value
            for name, value in bound.arguments.items()
            if name not in (self._receiver, self._rest)
            and not (value is None and self._parameters[name].default is None)
        }
        return {**bound.arguments.get(self._rest or "", {}), **named}, bound

    def joined(
        self, bound: inspect.BoundArguments, judged: Mapping[str, Json]
    ) -> inspect.BoundArguments:
        """The same call with nothing but the arguments that were judged."""
        rest = {}
        for name, value in judged.items():
            if name in self._parameters and name not in (self._receiver, self._rest):
                bound.arguments[name] = value
            else:
                rest[name] = value
        if self._rest:
            bound.arguments[self._rest] = rest
        return bound
