"""Pairs the verified manifests with the harness's functions."""

import asyncio
import inspect
import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TypeAlias

from . import _native
from ._caller import Caller
from ._content import Pictured, content_of
from ._json import json_bytes
from ._types import Arguments, CallResult, DeniedError, Json, Manifest

Handler: TypeAlias = Callable[..., object]  # type: ignore[explicit-any]
"""A function, plain or async, that takes the tool's arguments by name."""

Handlers: TypeAlias = Mapping[str, Handler]
"""By tool name. A tool whose manifest has `run` needs none: the binary runs it."""


class RunError(_native.ToolstampError):
    """A tool that the binary ran did not succeed. The message is what it said."""


FOR_THE_MODEL = (DeniedError, RunError)
"""What an adapter hands to the model as the tool's error."""


@dataclass(frozen=True)
class BoundTool:
    """A tool in its manifest's words."""

    name: str
    description: str
    schema: dict[str, Json]
    handler: Handler | None

    def invoke(self, gate: Caller, arguments: Arguments, call_id: str | None) -> object:
        if (handler := self.handler) is None:
            return _content(gate.call(self.name, arguments, call_id=call_id))
        request = gate._request(self.name, arguments, {"call_id": call_id})
        return gate._run(request, lambda judged: handler(**judged))

    async def invoke_async(self, gate: Caller, arguments: Arguments, call_id: str | None) -> object:
        if (handler := self.handler) is None:
            return _content(await gate.call_async(self.name, arguments, call_id=call_id))

        async def run(judged: dict[str, Json]) -> object:
            if inspect.iscoroutinefunction(handler):
                return await handler(**judged)
            result = await asyncio.to_thread(lambda: handler(**judged))
            return await result if inspect.isawaitable(result) else result

        request = gate._request(self.name, arguments, {"call_id": call_id})
        return await gate._run_async(request, run)


def bind(gate: Caller, handlers: Handlers | None) -> list[BoundTool]:
    """The tools that the agent may be shown now, and that something can run."""
    own = handlers or {}
    if odd := [name for name, handler in own.items() if not callable(handler)]:
        raise TypeError(f"expected a function for each tool's name, but {odd[0]} is none")
    return [
        BoundTool(
            tool["name"],
            tool["description"],
            json.loads(_native.shown_schema(json_bytes(tool["input_schema"]))),
            own.get(tool["name"]),
        )
        for tool in gate.tools()
        if ("run" in tool or tool["name"] in own) and _is_for_a_model(tool)
    ]


def _is_for_a_model(manifest: Manifest) -> bool:
    """A server's prompts and resources have manifests too."""
    server = manifest.get("run", {}).get("mcp")
    return not isinstance(server, dict) or server.get("method", "tools/call") == "tools/call"


def _content(ended: CallResult) -> str | Pictured:
    content = content_of(ended)
    if ended.outcome["status"] == "ok":
        return content
    said = "\n".join(filter(None, [ended.error, str(content), ended.stderr]))
    raise RunError(said or f"the tool failed with status {ended.outcome['exit_code']}")
