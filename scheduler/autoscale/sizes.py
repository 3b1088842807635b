"""Amounts of CPU and memory, and how Neon writes them."""

from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple, TypeVar

from msgspec import DecodeError, Struct, field, json

from scheduler.model.errors import FieldError
from scheduler.model.quantity import parse_milli, to_amount, to_quantity

T = TypeVar("T")

RESOURCES = ("cpu", "memory")

Quantity = str | int | float


class Size(NamedTuple):
    cpu: int  # millicores
    mem: int  # bytes


ZERO = Size(0, 0)


class WireSize(Struct):
    cpu: Quantity = field(name="vCPUs")
    mem: Quantity

    def parse(self, path: str = "") -> Size:
        at = f"{path}." if path else ""
        return Size(amount("cpu", self.cpu, f"{at}vCPUs"), amount("memory", self.mem, f"{at}mem"))


def each(combine: Callable[..., int], *sizes: Size) -> Size:
    """CPU and memory are accounted independently, by the same rule."""
    return Size(*map(combine, *sizes))


@lru_cache(maxsize=1024, typed=True)
def amount(resource: str, quantity: Quantity, path: str) -> int:
    try:
        return to_amount(resource, parse_milli(str(quantity)))
    except FieldError as error:
        raise error.under(path) from None


def decode(text: str | bytes, shape: type[T]) -> T:
    try:
        return json.decode(text, type=shape)
    except (DecodeError, UnicodeDecodeError) as error:
        raise FieldError.from_msgspec(error) from None
    except RecursionError:
        raise FieldError("", "nested too deeply") from None


def written(size: Size) -> tuple[Quantity, Quantity]:
    """Whole CPUs, and memory below 1Ki, are numbers."""
    cpu = to_quantity("cpu", size.cpu) if size.cpu % 1000 else size.cpu // 1000
    return cpu, to_quantity("memory", size.mem) if size.mem >= 1024 else size.mem


@lru_cache(maxsize=1024)
def to_json(size: Size) -> str:
    return json.encode(WireSize(*written(size))).decode()
