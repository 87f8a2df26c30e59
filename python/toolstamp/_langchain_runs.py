"""What LangGraph, which runs LangChain's agents, shows of a run, and how it pauses one."""

from collections.abc import Mapping

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, ToolMessage
from langchain_core.runnables import RunnableConfig

from ._harness import GatedCall
from ._run import Call, Entry, Run, Said, text_of


def run_of(config: RunnableConfig) -> Run:
    settings = config.get("configurable", {})
    messages = _messages(settings)
    unknown = {m.tool_call_id for m in messages if isinstance(m, ToolMessage) and _is_unknown(m)}
    # The last of the model's messages holds the calls that are being made.
    end = max((at for at, one in enumerate(messages) if isinstance(one, AIMessage)), default=0)
    history: list[Entry] = []
    for message in messages[:end]:
        # Middleware writes its summary of earlier messages as the user's.
        if isinstance(message, HumanMessage) and "lc_source" not in message.additional_kwargs:
            history.append(Said("user", text_of(message.content)))
        else:
            history.append(Said("tool" if isinstance(message, ToolMessage) else "assistant"))
        history += [
            Call(c["name"], c["id"], c["args"], "unoffered" if c["id"] in unknown else None)
            for c in (message.tool_calls if isinstance(message, AIMessage) else [])
        ]
    thread, step = settings.get("thread_id"), settings.get("checkpoint_map", {}).get("")
    return Run(config, history, None if thread is None else str(thread), step)


def confirm(entered: GatedCall, call: Call, config: RunnableConfig) -> None:
    """Interrupts the graph if a person must confirm the call, and it can go on afterwards."""
    can_go_on = config.get("configurable", {}).get("__pregel_checkpointer")
    if not (description := can_go_on and entered.question()):
        return
    from langgraph.types import interrupt

    request = {"name": call.name, "args": call.arguments, "description": description}
    review = {"action_name": call.name, "allowed_decisions": ["approve", "reject"]}
    try:
        resumed = interrupt({"action_requests": [request], "review_configs": [review]})
    except Exception:
        entered.pauses()
        raise
    match resumed:
        case True | {"decisions": [{"type": "approve"}, *_]}:
            is_yes = True
        case _:
            is_yes = False
    by = resumed.get("answered_by") if isinstance(resumed, Mapping) else None
    entered.answered(is_yes, None if by is None else str(by))


def _messages(settings: Mapping[str, object]) -> list[BaseMessage]:
    """A tool is given the graph's state only if it asks for it, so this reads the channel."""
    read = settings.get("__pregel_read")
    try:
        found = read("messages", False) if callable(read) else None
    except KeyError:  # This graph has no such channel.
        return []
    return [one for one in found if isinstance(one, BaseMessage)] if isinstance(found, list) else []


def _is_unknown(message: ToolMessage) -> bool:
    start = f"Error: {message.name} is not a valid tool"
    return message.status == "error" and text_of(message.content).startswith(start)
