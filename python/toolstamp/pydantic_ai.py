"""Tools for Pydantic AI."""

from base64 import b64decode

from pydantic_ai import BinaryContent, RunContext, Tool
from pydantic_ai.exceptions import ToolFailed

from ._bind import FOR_THE_MODEL, BoundTool, Handlers, bind
from ._content import Image, Pictured
from ._gate import Conversation, Gate

__all__ = ["gated_tools"]


def gated_tools(gate: Gate | Conversation, handlers: Handlers | None = None) -> list[Tool[object]]:
    """For an agent's `tools`. A denial reaches the model as a failed call, and uses up no retry."""
    return [_tool(bound) for bound in bind(gate, handlers)]


def _tool(bound: BoundTool) -> Tool[object]:
    async def invoke(context: RunContext[object], /, **arguments: object) -> object:
        try:
            result = await bound.invoke_async(arguments, context.tool_call_id)
        except FOR_THE_MODEL as error:
            raise ToolFailed(str(error)) from error
        return result.map(str, _image) if isinstance(result, Pictured) else result

    return Tool.from_schema(invoke, bound.name, bound.description, bound.schema, takes_ctx=True)


def _image(image: Image) -> object:
    return BinaryContent(b64decode(image.data), media_type=image.media_type)
