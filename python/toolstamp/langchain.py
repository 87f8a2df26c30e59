"""Tools for LangChain and LangGraph."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from langchain_core.tools import BaseTool, ToolException

from ._bind import FOR_THE_MODEL, BoundTool, Handlers, bind
from ._content import Image, Pictured
from ._gate import Conversation, Gate
from ._types import Arguments

__all__ = ["gated_tools"]


def gated_tools(gate: Gate | Conversation, handlers: Handlers | None = None) -> list[BaseTool]:
    """For an agent's `tools`. A denial reaches the model as a message with the status `error`."""
    return [_tool(bound) for bound in bind(gate, handlers)]


def _tool(bound: BoundTool) -> BaseTool:
    class GatedTool(BaseTool):  # type: ignore[explicit-any]
        def _to_args_and_kwargs(
            self, tool_input: str | Mapping[str, object], tool_call_id: str | None
        ) -> tuple[tuple[str, ...], dict[str, object]]:
            """Keeps the arguments whole, so that none is taken for one of LangChain's own."""
            return (), {"arguments": tool_input, "call_id": tool_call_id}

        def _run(self, arguments: Arguments, call_id: str | None) -> object:
            with _told_to_the_model():
                return _output(bound.invoke(arguments, call_id))

        async def _arun(self, arguments: Arguments, call_id: str | None) -> object:
            with _told_to_the_model():
                return _output(await bound.invoke_async(arguments, call_id))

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
