"""What Pydantic AI shows of a run."""

from collections.abc import Iterator

from pydantic_ai import RunContext
from pydantic_ai.messages import (
    ModelRequest,
    RetryPromptPart,
    ToolCallPart,
    ToolReturnPart,
    UserPromptPart,
)

from ._run import Call, Entry, Fate, Run, Said, text_of


def run_of(context: RunContext[object]) -> Run:
    history: list[Entry] = []
    for message in context.messages:
        for part in message.parts:
            if isinstance(part, UserPromptPart):
                history.append(Said("user", text_of(part.content)))
            elif isinstance(part, ToolReturnPart | RetryPromptPart):
                history.append(Said("tool"))
            elif not isinstance(message, ModelRequest):
                history.append(Said("assistant"))
    return Run(context, history, context.conversation_id, principal=context.user_id)


def missed(context: RunContext[object], tool: str) -> Iterator[Call]:
    """The latest calls that the SDK answered by itself: those of this tool, and of unknown ones."""
    parts = [part for message in context.messages[-2:] for part in message.parts]
    calls = {part.tool_call_id: part for part in parts if isinstance(part, ToolCallPart)}
    for part in parts:
        if isinstance(part, ToolReturnPart | RetryPromptPart) and (fate := _fate(part, tool)):
            made = calls.get(part.tool_call_id)
            by = getattr(part, "answered_by", None)
            yield from (
                [Call(made.tool_name, made.tool_call_id, made.args or {}, fate, by)] if made else []
            )


def written(context: RunContext[object]) -> str:
    """The arguments of the call that is being made, as the model wrote them."""
    parts = (part for message in reversed(context.messages) for part in message.parts)
    calls = (part for part in parts if isinstance(part, ToolCallPart))
    return next(c for c in calls if c.tool_call_id == context.tool_call_id).args_as_json_str()


def _fate(part: ToolReturnPart | RetryPromptPart, tool: str) -> Fate | None:  # type: ignore[explicit-any]
    outcome = getattr(part, "outcome", "retried")
    if outcome == "retried" and str(part.content).startswith("Unknown tool name: "):
        return "unoffered"
    if part.tool_name != tool:
        return None
    if outcome == "denied":
        return "refused"
    # A tool that ran and asks for another try gives a sentence, and validation gives a list.
    return "invalid" if outcome == "retried" and isinstance(part.content, list) else None
