"""`toolstamp import --tools` runs this to learn a module's tools, and the files that they run."""

import ast
import importlib
import importlib.util
import inspect
import json
import os
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path
from types import ModuleType

from . import _definition
from ._definition import Definition, is_installed

_ADAPTERS = {"agents": "openai_agents", "langchain_core": "langchain", "pydantic_ai": "pydantic_ai"}
"""By the package of a tool's class."""
_TOOLS = ("FunctionTool", "BaseTool", "Tool")


def describe(file: Path, output: Path) -> None:
    """Writes the definitions to `output`, each with its digest and its handler's files."""
    collected = _definition.collected = []
    module = _load(file)
    gated = [
        _define(adapter, tool) for adapter, tools in collected for tool in _within(tools, True)
    ]
    exported = (tool for value in vars(module).values() for tool in _within(value, False))
    # A name stands for one tool, however many lists hold it.
    found = {d.digest(): d for d in [*gated, *(_define(_adapter(t), t) for t in exported)]}
    tools = [
        {**one.words(), "handler": {"definition": digest, "files": _files(one, module)}}
        for digest, one in found.items()
    ]
    output.write_text(json.dumps(tools))


def _load(file: Path) -> ModuleType:
    """Under its own name, as its package or a script beside it would import it."""
    names, folder = [] if file.stem == "__init__" else [file.stem], file.parent
    while (folder / "__init__.py").exists():
        names, folder = [folder.name, *names], folder.parent
    sys.path[:0] = [str(folder), os.getcwd()]
    return importlib.import_module(".".join(names))


def _within(value: object, is_gated: bool) -> Iterator[object]:
    """The tools in a list, a toolset or an agent. A plain function is one only if it is gated."""
    if _adapter(value) or (is_gated and inspect.isroutine(value)):
        yield value
    elif isinstance(value, list | tuple):
        yield from (one for one in value if _adapter(one) or (is_gated and callable(one)))
    elif isinstance(value, Mapping):
        yield from filter(_adapter, value.values())
    elif _packages(value) & {"agents", "pydantic_ai"} and not inspect.isclass(value):
        for holder in getattr(value, "toolsets", [value]):
            yield from _within(getattr(holder, "tools", None), False)


def _packages(value: object) -> set[str]:
    return {kind.__module__.partition(".")[0] for kind in type(value).__mro__}


def _adapter(value: object) -> str:
    kinds = (kind for kind in type(value).__mro__ if kind.__name__ in _TOOLS)
    return next(filter(None, (_ADAPTERS.get(k.__module__.partition(".")[0]) for k in kinds)), "")


def _define(adapter: str, tool: object) -> Definition:
    definition: Definition = importlib.import_module(f"toolstamp.{adapter}")._definition(tool)
    return definition


def _files(definition: Definition, fallback: ModuleType) -> list[str]:
    """The handler's file, and all of the project's that it imports, at any remove."""
    start = sys.modules.get(getattr(definition.handler(), "__module__", ""))
    pending, found = [start.__name__ if start and _file(start.__name__) else fallback.__name__], {}
    while pending:
        if (name := pending.pop()) not in found and (file := _file(name)):
            found[name] = file
            pending += _imports(name, Path(file))
    return sorted(found.values())


def _file(name: str) -> str | None:
    """A module that a function imports only when it runs counts too."""
    try:
        top = importlib.util.find_spec(name.partition(".")[0])
        if not top or not _is_own(
            top.origin or next(iter(top.submodule_search_locations or []), "")
        ):
            return None
        spec = importlib.util.find_spec(name)
    except (ImportError, ValueError, AttributeError):
        return None
    return spec.origin if spec and spec.origin and _is_own(spec.origin) else None


def _is_own(path: str) -> bool:
    is_inside = os.path.isabs(path) and Path(path).resolve().is_relative_to(Path.cwd())
    return is_inside and not is_installed(path)


def _imports(name: str, file: Path) -> Iterator[str]:
    if file.suffix != ".py":
        return
    package = name if file.stem == "__init__" else name.rpartition(".")[0]
    for node in ast.walk(ast.parse(file.read_bytes())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and (package or not node.level):
            base = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
            yield from (base, *(f"{base}.{alias.name}" for alias in node.names))


if __name__ == "__main__":
    describe(Path(sys.argv[1]), Path(sys.argv[2]))
    sys.stdout.flush()
    os._exit(0)  # The module may have left a thread behind.
