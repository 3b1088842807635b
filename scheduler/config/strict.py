"""Typed decoding that refuses what it does not know, and says what was probably meant."""

from typing import Any, TypeVar

import msgspec
from msgspec import inspect

from scheduler.model.errors import FieldError, did_you_mean

T = TypeVar("T")


def convert(value: Any, shape: type[T]) -> T:
    _check_spelling(value, inspect.type_info(shape), "")
    try:
        return msgspec.convert(value, shape)
    except msgspec.ValidationError as error:
        raise FieldError.from_msgspec(error) from None


def _check_spelling(value: Any, shape: inspect.Type, path: str) -> None:
    if isinstance(shape, inspect.UnionType):
        for member in shape.types:
            _check_spelling(value, member, path)
    elif isinstance(shape, inspect.StructType) and isinstance(value, dict):
        fields = {field.encode_name: field.type for field in shape.fields}
        for key, item in value.items():
            at = f"{path}.{key}" if path else key
            if key not in fields:
                known = f"; the keys here are {', '.join(fields)}" if fields else ""
                raise FieldError(at, f"unknown key{did_you_mean(key, fields) or known}")
            _check_spelling(item, fields[key], at)
    elif isinstance(shape, inspect.CollectionType) and isinstance(value, list):
        for index, item in enumerate(value):
            _check_spelling(item, shape.item_type, f"{path}[{index}]")
    elif isinstance(shape, inspect.LiteralType) and value is not None and value not in shape.values:
        choices = [str(choice) for choice in shape.values]
        raise FieldError(path, f"{value!r} is not one of {', '.join(choices)}{did_you_mean(str(value), choices)}")
