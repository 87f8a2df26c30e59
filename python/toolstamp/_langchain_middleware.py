"""Middleware for `create_agent`, which alone is shown a call of an unknown tool as it happens."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import TypeVar

from langchain.agents.middleware import AgentMiddleware, ToolCallRequest

from ._harness import Harness
from ._langchain_runs import run_of
from ._run import Call

R = TypeVar("R")


class Unoffered(AgentMiddleware):  # type: ignore[explicit-any]
    def __init__(self, harness: Harness) -> None:
        self._harness = harness

    def wrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], R]
    ) -> R:
        if request.tool is None:
            self._record(request)
        return handler(request)

    async def awrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Awaitable[R]]
    ) -> R:
        if request.tool is None:
            await asyncio.to_thread(self._record, request)
        return await handler(request)

    def _record(self, request: ToolCallRequest) -> None:
        made = request.tool_call
        call = Call(made["name"], made["id"], made["args"], "unoffered")
        self._harness.missed(run_of(request.runtime.config), call)
