"""Tools for the OpenAI Agents SDK."""

import asyncio
import copy
import functools
import inspect
import json
from collections.abc import Awaitable, Callable, Iterable
from typing import TypeAlias, Unpack, cast

from agents import AgentBase, FunctionTool, RunContextWrapper, Tool, ToolOutputImage, ToolOutputText
from agents.tool_context import ToolContext

from ._bind import BoundTool, Handlers, bind
from ._content import Image, Pictured
from ._definition import Definition, is_collected, not_gateable
from ._gate import Conversation, Gate
from ._harness import GatedCall, Harness, Moved, Options, is_by_name, listed
from ._openai_runs import run_of, watch
from ._run import Call
from ._signature import plain
from ._types import Arguments, DeniedError

__all__ = ["gated_tools"]

Context: TypeAlias = RunContextWrapper[object]
Invoke: TypeAlias = Callable[[ToolContext[object], str], Awaitable[object]]


def gated_tools(
    gate: Gate | Conversation,
    handlers: Iterable[Tool] | Handlers | None = None,
    **options: Unpack[Options],
) -> list[Tool]:
    """For an agent's `tools`. A denial is the tool's output, with its reason code."""
    if is_collected("openai_agents", handlers):
        return []
    by_name = is_by_name(handlers, lambda one: isinstance(one, FunctionTool))
    harness = Harness(gate, options, is_by_name=by_name)
    if by_name:
        return [_from_manifest(harness, tool) for tool in bind(gate, cast(Handlers, handlers))]
    described = [(cast(FunctionTool, tool), _definition(tool)) for tool in listed(handlers)]
    return [_gated(harness, tool, pin) for tool, pin in harness.admit(described)]


def _definition(tool: object) -> Definition:
    if not isinstance(tool, FunctionTool):
        raise not_gateable(tool)
    code = getattr(tool, "__wrapped__", tool.on_invoke_tool)
    return Definition(tool.name, tool.description, tool.params_json_schema, code)


def _gated(harness: Harness, own: FunctionTool, pin: str) -> FunctionTool:
    tool = copy.copy(own)
    # `function_tool` puts its function inside an invoker that turns errors into messages. The gate
    # goes between the two, so that it sees a failure, and the SDK still words it.
    inner: Invoke | None = getattr(tool.on_invoke_tool, "_invoke_tool_impl", None)
    work = inner or own.on_invoke_tool
    prepare = getattr(work, "__agents_prepare_arguments__", None)
    parse = prepare and prepare("{}", own.name).owner

    def enter(context: Context, text: str, call_id: str) -> GatedCall:
        call = _enter(harness, context, Call(own.name, call_id, text or "{}"), pin)
        is_invoked = isinstance(context, ToolContext) and context.tool_call_id == call_id
        if parse:
            try:
                parsed = parse(text, own.name)
            except Exception:
                if is_invoked:
                    call.record("invalid")
                raise
            call.parsed_as(lambda: _named(own, parsed.args, parsed.kwargs))
            if is_invoked:
                cast(ToolContext[object], context)._function_tool_arguments = parsed
        return call

    @functools.wraps(work, assigned=(), updated=("__dict__",))
    async def invoke(context: ToolContext[object], text: str) -> object:
        def run(moved: Moved) -> Awaitable[object]:
            if moved is not None:
                context._function_tool_arguments = None
            return work(context, text if moved is None else json.dumps(moved))

        call = await asyncio.to_thread(enter, context, text, context.tool_call_id)
        try:
            return await call.run_async(run)
        except DeniedError as denial:
            return f"Error: {denial}"

    # With it, the SDK would pause for any call whose arguments it converts, such as a date.
    vars(invoke).pop("__agents_prepare_arguments__", None)
    del vars(invoke)["__wrapped__"]
    if inner:
        vars(tool.on_invoke_tool)["_invoke_tool_impl"] = invoke
    else:
        tool.on_invoke_tool = invoke
    return _pausing(harness, tool, own, enter)


def _from_manifest(harness: Harness, bound: BoundTool) -> FunctionTool:
    def enter(context: Context, text: str, call_id: str) -> GatedCall:
        return _enter(harness, context, Call(bound.name, call_id, text or "{}"), None)

    async def invoke(context: ToolContext[object], text: str) -> object:
        try:
            call = await asyncio.to_thread(enter, context, text, context.tool_call_id)
            with call.gate() as gate:
                result = await bound.invoke_async(gate, text or "{}", context.tool_call_id)
        except Exception as error:  # The SDK's own tools tell the model of any failure, too.
            return f"Error: {error}"
        return result.map(_text, _image) if isinstance(result, Pictured) else result

    tool = FunctionTool(
        name=bound.name,
        description=bound.description,
        params_json_schema=bound.schema,
        on_invoke_tool=invoke,
        strict_json_schema=False,
    )
    return _pausing(harness, copy.copy(tool), tool, enter)


def _enter(harness: Harness, context: Context, call: Call, pin: str | None) -> GatedCall:
    is_yes = context.is_tool_approved(call.name, call.id or "")
    entered = harness.enter(run_of(context, call if is_yes else None), call, pin)
    if is_yes:
        entered.answered(True)
    return entered


def _pausing(
    harness: Harness,
    tool: FunctionTool,
    own: FunctionTool,
    enter: Callable[[Context, str, str], GatedCall],
) -> FunctionTool:
    def pauses(context: Context, text: str, call_id: str) -> bool:
        try:
            call = enter(context, text, call_id)
        except Exception:  # It fails again when the tool is invoked, and is reported then.
            return False
        return call.pauses()

    async def needs_approval(context: Context, arguments: Arguments, call_id: str) -> bool:
        text = json.dumps(arguments)
        if await asyncio.to_thread(pauses, context, text, call_id):
            return True
        if not callable(own.needs_approval):
            return own.needs_approval
        from agents.util._approvals import evaluate_function_tool_approval as evaluate

        return (await evaluate(own, context, text, call_id)).outcome == "require_approval"

    def follow_policy() -> None:
        """With a function here, the SDK also pauses for a call whose text is not JSON."""
        is_open = callable(own.needs_approval) or harness.may_pause(own.name)
        tool.needs_approval = needs_approval if is_open else own.needs_approval

    async def is_enabled(context: Context, agent: AgentBase[object]) -> bool:
        follow_policy()
        watch(harness, agent, own.name)
        answer = own.is_enabled(context, agent) if callable(own.is_enabled) else own.is_enabled
        return bool(await answer if inspect.isawaitable(answer) else answer)

    follow_policy()
    tool.is_enabled = is_enabled
    return tool


def _named(tool: FunctionTool, args: list[object], kwargs: dict[str, object]) -> Arguments:
    """The SDK passes the function's parameters in the order of its schema."""
    names = tool.params_json_schema.get("properties", {})
    return cast(Arguments, plain({**dict(zip(names, args, strict=False)), **kwargs}))


def _text(text: str) -> object:
    return ToolOutputText(text=text)


def _image(image: Image) -> object:
    return ToolOutputImage(image_url=f"data:{image.media_type};base64,{image.data}")
