"""The types that the tools take."""

from dataclasses import dataclass
from enum import Enum

from pydantic import BaseModel


@dataclass
class Customer:
    name: str


class Status(Enum):
    OPEN = "open"
    SHIPPED = "shipped"


class Address(BaseModel):
    street: str
    city: str
    postcode: str | None = None
