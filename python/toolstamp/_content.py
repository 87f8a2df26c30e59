"""Turns the result of a tool that the binary ran into what a model can be shown."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

from ._types import CallResult, Json

T = TypeVar("T")

_IMAGE_TYPES = ("image/png", "image/jpeg", "image/gif", "image/webp")
"""The kinds of image that every provider takes."""


@dataclass(frozen=True)
class Image:
    media_type: str
    data: str
    """In base64."""


@dataclass(frozen=True)
class Pictured:
    """A result that holds an image. Each adapter puts the parts in its SDK's form."""

    parts: list[str | Image]

    def map(self, text: Callable[[str], T], image: Callable[[Image], T]) -> list[T]:
        return [image(part) if isinstance(part, Image) else text(part) for part in self.parts]

    def __str__(self) -> str:
        lines = self.map(str, lambda image: f"[an image, {image.media_type}]")
        return "".join(line.removesuffix("\n") + "\n" for line in lines)


def content_of(ended: CallResult) -> str | Pictured:
    if ended.result is None:
        return ended.stdout
    content, structured = ended.result.get("content"), ended.result.get("structuredContent")
    blocks = [_members(block) for block in content] if isinstance(content, list) else []
    parts = [part for part in map(_part, blocks) if part]
    # A server should repeat its structured result as text, and not all do.
    if structured is not None and not any(block.get("text") for block in blocks):
        parts.insert(0, json.dumps(structured, ensure_ascii=False))
    pictured = Pictured(parts)
    return pictured if any(isinstance(part, Image) for part in parts) else str(pictured)


def _part(block: dict[str, Json]) -> str | Image:
    if block.get("type") == "text":
        return str(block.get("text"))
    members = _members(block.get("resource")) | block
    kind, data = members.get("mimeType") or "binary", members.get("data", members.get("blob"))
    if not isinstance(data, str):
        return json.dumps(block, ensure_ascii=False)
    # Base64 as text would only fill the model's context.
    return Image(str(kind), data) if kind in _IMAGE_TYPES else f"[{kind} data, not shown]"


def _members(value: Json) -> dict[str, Json]:
    return value if isinstance(value, dict) else {}
