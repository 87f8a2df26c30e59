"""A tool in its author's words, which is what a manifest is drafted from and pins."""

import functools
import inspect
from collections.abc import Mapping
from dataclasses import dataclass

from ._run import digest
from ._verifier import canonicalize

collected: list[tuple[str, object]] | None = None
"""Where `toolstamp import --tools` collects the tools that a module gates while it loads."""


@dataclass(frozen=True)
class Definition:
    name: str
    description: str
    schema: Mapping[str, object]
    code: object
    """The function or the class that does the work, where the SDK shows it."""

    def words(self) -> dict[str, object]:
        return {"name": self.name, "description": self.description, "inputSchema": self.schema}

    def digest(self) -> str:
        return digest(canonicalize({**self.words(), "source": _source(self.handler())}))

    def handler(self) -> object:
        code = self.code
        while isinstance(code, functools.partial):
            code = code.func
        if code is None or inspect.isclass(code):
            return code
        return inspect.unwrap(code) if inspect.isroutine(code) else type(code)


def is_collected(adapter: str, tools: object) -> bool:
    """Whether the module is only being described. Its agents then get no tools."""
    if collected is not None:
        collected.append((adapter, tools))
    return collected is not None


def not_gateable(tool: object) -> TypeError:
    name = getattr(tool, "name", None) or getattr(tool, "__name__", type(tool).__name__)
    return TypeError(
        f"{name} is not one of this SDK's function tools, so no gate can stop its calls;"
        " give it to the agent beside the gated tools, or leave it out"
    )


def _source(code: object) -> str | None:
    """A library's own function, such as the one that runs an agent as a tool, is not pinned."""
    if not (inspect.isroutine(code) or inspect.isclass(code)):
        return None
    try:
        return None if is_installed(inspect.getfile(code)) else inspect.getsource(code)
    except (OSError, TypeError):
        return None


def is_installed(file: str) -> bool:
    return "/site-packages/" in file or "/dist-packages/" in file
