"""Tools for LangChain and LangGraph."""

import asyncio
import functools
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, TypeAlias, TypeVar, Unpack, cast

from langchain_core.messages import ToolMessage
from langchain_core.runnables import ensure_config
from langchain_core.tools import BaseTool, Tool, ToolException
from langchain_core.tools import tool as as_tool

from ._bind import FOR_THE_MODEL, BoundTool, Handlers, bind
from ._content import Image, Pictured
from ._definition import Definition, is_collected, not_gateable
from ._gate import Conversation, Gate
from ._harness import GatedCall, Harness, Moved, Options, is_by_name, listed
from ._langchain_runs import confirm, run_of
from ._run import Call
from ._signature import plain
from ._types import Arguments, DeniedError

if TYPE_CHECKING:
    from ._langchain_middleware import Unoffered

__all__ = ["gated_tools", "record_unoffered"]

R = TypeVar("R")
Parsed: TypeAlias = tuple[tuple[str, ...], dict[str, object]]

_CALL = "_toolstamp_call"
"""The keyword under which a call goes from a tool's validation to its work."""


def gated_tools(
    gate: Gate | Conversation,
    handlers: Iterable[object] | Handlers | None = None,
    **options: Unpack[Options],
) -> list[BaseTool]:
    """For an agent's `tools`. A denial reaches the model as a message with the status `error`."""
    if is_collected("langchain", handlers):
        return []
    by_name = is_by_name(handlers, lambda one: isinstance(one, BaseTool))
    harness = Harness(gate, options, is_by_name=by_name)
    if by_name:
        return [_from_manifest(harness, tool) for tool in bind(gate, cast(Handlers, handlers))]
    described = [(tool, _definition(tool)) for tool in map(_as_tool, listed(handlers))]
    return [_gated(harness, tool, pin) for tool, pin in harness.admit(described)]


def record_unoffered(gate: Gate | Conversation, **options: Unpack[Options]) -> "Unoffered":
    """For an agent's `middleware`. It records a call of an unknown tool at once."""
    from ._langchain_middleware import Unoffered  # Only `create_agent` needs its package.

    return Unoffered(Harness(gate, options, is_by_name=True))


def _as_tool(given: object) -> BaseTool:
    if isinstance(given, BaseTool):
        return given
    if not callable(given):
        raise not_gateable(given)
    return as_tool(given)


def _definition(given: object) -> Definition:
    tool = _as_tool(given)
    schema = tool.tool_call_schema
    if isinstance(tool, Tool) and not tool.args_schema:
        schema = {"type": "object", "additionalProperties": {"type": "string"}}
    elif not isinstance(schema, dict):
        schema = (getattr(schema, "model_json_schema", None) or schema.schema)()
    code = getattr(tool, "func", None) or getattr(tool, "coroutine", None) or type(tool)
    return Definition(tool.name, tool.description, schema, code)


@dataclass(frozen=True)
class _Validated:
    call: Call
    injected: dict[str, object]


def _gated(harness: Harness, own: BaseTool, pin: str) -> BaseTool:
    """A copy of the tool, of a subclass that puts the gate between its validation and its work."""
    kind = type(own)

    def enter(call: Call) -> GatedCall:
        return harness.enter(run_of(ensure_config()), call, pin)

    def validate(_: BaseTool, given: str | dict[str, object], call_id: str | None) -> Parsed:
        named = {next(iter(own.args), "input"): given} if isinstance(given, str) else dict(given)
        written = own._filter_injected_args(named)
        call = Call(own.name, call_id, cast(Arguments, plain(written)))
        try:
            args, kwargs = own._to_args_and_kwargs(given, call_id)
        except Exception:
            enter(call).record("invalid")
            raise
        injected = {key: value for key, value in named.items() if key not in written}
        return args, {**kwargs, _CALL: _Validated(call, injected)}

    def begin(
        args: tuple[str, ...], kwargs: dict[str, object]
    ) -> tuple[GatedCall, Call, Callable[[Moved], Parsed]]:
        validated = cast(_Validated, kwargs.pop(_CALL))
        entered, call = enter(validated.call), validated.call
        entered.parsed_as(
            lambda: cast(Arguments, plain({k: kwargs[k] for k in own.args if k in kwargs}))
        )

        def parsed(moved: Moved) -> Parsed:
            if moved is None:
                return args, kwargs
            new_args, new = own._to_args_and_kwargs({**moved, **validated.injected}, call.id)
            return new_args, {**kwargs, **new}

        confirm(entered, call, ensure_config())
        return entered, call, parsed

    def denied(denial: DeniedError, call: Call) -> object:
        if call.id is None:
            raise denial
        message = ToolMessage(str(denial), tool_call_id=call.id, name=own.name, status="error")
        return (message, None) if own.response_format == "content_and_artifact" else message

    # LangChain reads the signature of these two, to see whether they want its config.
    @functools.wraps(kind._run)
    def run(_: BaseTool, /, *args: str, **kwargs: object) -> object:
        entered, call, parsed = begin(args, kwargs)
        try:
            return entered.run(lambda moved: _apply(own._run, parsed(moved)))
        except DeniedError as denial:
            return denied(denial, call)

    @functools.wraps(kind._run if kind._arun is BaseTool._arun else kind._arun)
    async def run_async(_: BaseTool, /, *args: str, **kwargs: object) -> object:
        entered, call, parsed = await asyncio.to_thread(begin, args, kwargs)
        try:
            return await entered.run_async(lambda moved: _apply(own._arun, parsed(moved)))
        except DeniedError as denial:
            return denied(denial, call)

    members = {"_to_args_and_kwargs": validate, "_run": run, "_arun": run_async}
    subclass = type(kind.__name__, (kind,), {**members, "__module__": kind.__module__})
    tool = own.model_copy()
    object.__setattr__(tool, "__class__", subclass)
    return tool


def _apply(function: Callable[..., R], parsed: Parsed) -> R:  # type: ignore[explicit-any]
    return function(*parsed[0], **parsed[1])


def _from_manifest(harness: Harness, bound: BoundTool) -> BaseTool:
    def enter(call: Call) -> GatedCall:
        entered = harness.enter(run_of(config := ensure_config()), call)
        confirm(entered, call, config)
        return entered

    class GatedTool(BaseTool):  # type: ignore[explicit-any]
        def _to_args_and_kwargs(
            self, tool_input: str | Mapping[str, object], tool_call_id: str | None
        ) -> Parsed:
            """Keeps the arguments whole, so that none is taken for one of LangChain's own."""
            return (), {"call": Call(bound.name, tool_call_id, tool_input)}

        def _run(self, call: Call) -> object:
            with _told_to_the_model(), enter(call).gate() as gate:
                return _output(bound.invoke(gate, call.arguments, call.id))

        async def _arun(self, call: Call) -> object:
            with _told_to_the_model(), (await asyncio.to_thread(enter, call)).gate() as gate:
                return _output(await bound.invoke_async(gate, call.arguments, call.id))

    return GatedTool(
        name=bound.name,
        description=bound.description,
        args_schema={"properties": {}, **bound.schema},
        handle_tool_error=True,
    )


@contextmanager
def _told_to_the_model() -> Iterator[None]:
    try:
        yield
    except FOR_THE_MODEL as error:
        raise ToolException(str(error)) from error


def _output(result: object) -> object:
    return result.map(_text, _image) if isinstance(result, Pictured) else result


def _text(text: str) -> dict[str, str]:
    return {"type": "text", "text": text}


def _image(image: Image) -> dict[str, str]:
    return {"type": "image", "mime_type": image.media_type, "base64": image.data}
