"""Tools for the OpenAI Agents SDK."""

from agents import FunctionTool, Tool, ToolOutputImage, ToolOutputText
from agents.tool_context import ToolContext

from ._bind import BoundTool, Handlers, bind
from ._content import Image, Pictured
from ._gate import Conversation, Gate

__all__ = ["gated_tools"]


def gated_tools(gate: Gate | Conversation, handlers: Handlers | None = None) -> list[Tool]:
    """For an agent's `tools`. A denial is the tool's output, with its reason code."""
    return [_tool(bound) for bound in bind(gate, handlers)]


def _tool(bound: BoundTool) -> FunctionTool:
    async def invoke(context: ToolContext[object], text: str) -> object:
        try:
            result = await bound.invoke_async(text or "{}", context.tool_call_id)
        except Exception as error:  # The SDK's own tools tell the model of any failure, too.
            return f"Error: {error}"
        return result.map(_text, _image) if isinstance(result, Pictured) else result

    return FunctionTool(
        name=bound.name,
        description=bound.description,
        params_json_schema=bound.schema,
        on_invoke_tool=invoke,
        strict_json_schema=False,
    )


def _text(text: str) -> object:
    return ToolOutputText(text=text)


def _image(image: Image) -> object:
    return ToolOutputImage(image_url=f"data:{image.media_type};base64,{image.data}")
