"""Checks what people type against a typed shape, and says what was probably meant."""

from collections.abc import Callable
from functools import cache, lru_cache
from typing import Any, TypeVar

import msgspec
from msgspec import inspect

from scheduler.model.errors import FieldError, did_you_mean

T = TypeVar("T")


def convert(value: Any, shape: type[T]) -> T:
    """Refuses every key that the shape lacks."""
    _check_spelling(value, _describe(shape), "", partial_shape=False)
    try:
        return msgspec.convert(value, shape)
    except msgspec.ValidationError as error:
        raise FieldError.from_msgspec(error) from None


def check_near_misses(value: Any, shape: Any) -> None:
    """For a shape that names only some of the valid keys: refuses a key that is a slip of the pen from one of them."""
    _check_spelling(value, _describe(shape), "", partial_shape=True)


def respelled(value: Any, shape: Any, *, drop_unknown: bool = False) -> Any:
    """With each key in the shape's own case, since Go matches keys in any."""
    return _respelled(value, _describe(shape), "", drop_unknown)


def _respelled(value: Any, shape: inspect.Type, path: str, drop_unknown: bool) -> Any:
    if isinstance(shape, inspect.UnionType):
        return _respelled(value, shape.types[0], path, drop_unknown)
    if isinstance(shape, inspect.CollectionType) and isinstance(value, list):
        return [_respelled(item, shape.item_type, f"{path}[{n}]", drop_unknown) for n, item in enumerate(value)]
    if not (isinstance(shape, inspect.StructType) and isinstance(value, dict)):
        return value
    fields, spelled = {known.encode_name.lower(): known for known in shape.fields}, {}
    for key, item in value.items():
        known = fields.get(key.lower())
        name = known.encode_name if known else key
        at = f"{path}.{name}" if path else name
        if name in spelled:
            raise FieldError(at, "is given twice, in different cases")
        if known or not drop_unknown:
            spelled[name] = _respelled(item, known.type, at, drop_unknown) if known else item
    return spelled


_describe: Callable[[Any], inspect.Type] = cache(inspect.type_info)


@lru_cache(maxsize=1024)
def _near_miss(key: str, known: tuple[str, ...]) -> str:
    return did_you_mean(key, known, likeness=0.88)  # no two of the API's own field names are as alike as this


def _check_spelling(value: Any, shape: inspect.Type, path: str, partial_shape: bool) -> None:
    if isinstance(shape, inspect.UnionType):
        for member in shape.types:
            _check_spelling(value, member, path, partial_shape)
    elif isinstance(shape, inspect.StructType) and isinstance(value, dict):
        fields = {field.encode_name: field.type for field in shape.fields}
        for key, item in value.items():
            at = f"{path}.{key}" if path else key
            if key in fields:
                _check_spelling(item, fields[key], at, partial_shape)
            elif not partial_shape:
                known = f"; the keys here are {', '.join(fields)}" if fields else ""
                raise FieldError(at, f"unknown key{did_you_mean(key, fields) or known}")
            elif hint := _near_miss(key, tuple(fields)):
                raise FieldError(at, f"unknown key{hint}")
    elif (
        isinstance(shape, inspect.DictType)
        and isinstance(shape.value_type, inspect.StrType)
        and isinstance(value, dict)
    ):
        for key, item in value.items():
            if isinstance(item, bool | int | float):
                raise FieldError(f"{path}.{key}", "must be text; put the value in quotes")
    elif isinstance(shape, inspect.CollectionType) and isinstance(value, list):
        for index, item in enumerate(value):
            _check_spelling(item, shape.item_type, f"{path}[{index}]", partial_shape)
    elif isinstance(shape, inspect.LiteralType) and value is not None and value not in shape.values:
        choices = [str(choice) for choice in shape.values]
        raise FieldError(path, f"{value!r} is not one of {', '.join(choices)}{did_you_mean(str(value), choices)}")
