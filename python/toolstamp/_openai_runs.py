"""What the OpenAI Agents SDK shows of a run. Only an agent's hooks see what the model is sent."""

import asyncio
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import cast

from agents import Agent, AgentBase, AgentHooks, Handoff, ModelResponse, RunContextWrapper
from agents.tool_context import ToolContext

from ._harness import Harness
from ._run import Call, Entry, Run, Said, text_of


def run_of(context: RunContextWrapper[object], resumed: Call | None = None) -> Run:
    """A run shares its `usage` with the agents that it hands off to or calls as tools.

    `Watcher` has vouched by now. Here the input of a nested run could not be told from a person's.
    """
    history = [*_entries(context.turn_input), *filter(None, [resumed])]
    return Run(context, history, step=context.usage, is_typed=False)


def watch(harness: Harness, agent: AgentBase[object], tool: str) -> None:
    """Puts a `Watcher` in front of the agent's own hooks, once."""
    if isinstance(agent, Agent):
        if not isinstance(hooks := cast(object, agent.hooks), Watcher):
            hooks = Watcher(agent.hooks or AgentHooks())
            agent.hooks = cast(AgentHooks[object], hooks)
        hooks.harnesses[tool] = harness


class Watcher:
    """An agent's hooks, which also show the gate the user's words, and calls that no tool gets."""

    def __init__(self, hooks: AgentHooks[object]) -> None:
        self._hooks = hooks
        self.harnesses: dict[str, Harness] = {}
        """By tool."""

    def __getattr__(self, name: str) -> object:
        if name == "_hooks":  # It is being copied.
            raise AttributeError(name)
        return getattr(self._hooks, name)

    async def on_llm_start(
        self,
        context: RunContextWrapper[object],
        agent: Agent[object],
        system_prompt: str | None,
        input_items: list[object],
    ) -> None:
        sent = [entry for entry in _entries(input_items) if isinstance(entry, Call)]
        refused = [
            replace(call, fate="refused")
            for call in sent
            if context.is_tool_approved(call.name, call.id or "") is False
        ]
        for harness in dict.fromkeys(self.harnesses.values()):
            own = [call for call in refused if self.harnesses.get(call.name) is harness]
            history = [*_entries(context.turn_input), *sent, *own]
            is_typed = not isinstance(context, ToolContext)
            run = Run(context, history, step=context.usage, is_typed=is_typed)
            await asyncio.to_thread(harness.catch_up, run)
        await self._hooks.on_llm_start(context, agent, system_prompt, input_items)  # type: ignore[arg-type]

    async def on_llm_end(
        self, context: RunContextWrapper[object], agent: Agent[object], response: ModelResponse
    ) -> None:
        calls = [item for item in response.output if item.type == "function_call"]
        names = {getattr(tool, "name", None) for tool in agent.tools}
        if strangers := [call for call in calls if call.name not in names]:
            offered = await _other_names(context, agent)
            for stranger in (call for call in strangers if call.name not in offered):
                call = Call(stranger.name, stranger.call_id, stranger.arguments, "unoffered")
                harness = next(iter(self.harnesses.values()))
                await asyncio.to_thread(harness.missed, run_of(context), call)
        await self._hooks.on_llm_end(context, agent, response)


async def _other_names(context: RunContextWrapper[object], agent: Agent[object]) -> set[str]:
    """Those of the agent's handoffs, and of its MCP servers' tools."""
    handoffs = (
        one.tool_name if isinstance(one, Handoff) else Handoff.default_tool_name(one)
        for one in agent.handoffs
    )
    return {*handoffs, *(tool.name for tool in await agent.get_mcp_tools(context))}


def _entries(items: Iterable[object]) -> list[Entry]:
    return [_entry(item) for item in items if isinstance(item, Mapping)]


def _entry(item: Mapping[str, object]) -> Entry:
    if item.get("type") == "function_call":
        return Call(str(item.get("name")), str(item.get("call_id")), str(item.get("arguments")))
    if item.get("role") == "user":
        return Said("user", text_of(item.get("content")))
    return Said("assistant" if "role" in item else "tool")
