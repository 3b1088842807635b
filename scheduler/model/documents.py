"""YAML or JSON text, as people and tools save it, split into JSON documents."""

import codecs
import json
import math
import re
from collections import deque
from contextlib import suppress
from dataclasses import dataclass, field
from mmap import mmap
from typing import Any, TypeVar

import msgspec
import yaml

from scheduler.model.errors import InputError

T = TypeVar("T")
Text = bytes | mmap

# Real objects nest about 15 deep. The YAML library recurses in C, so unbounded nesting would crash the process.
MAX_DEPTH = 100
# What aliases may add to a file, in characters: enough to repeat a pod template 100,000 times.
MAX_ALIAS_EXPANSION = 100_000_000

_PIECE = 2**16  # stays in the processor's cache
_STARTS_AS_JSON = re.compile(r'\s*(\[\s*)?\{\s*"')
_SPACE = re.compile(r"\s*")
_NOT_FINITE = re.compile(r"[-+]?\.(inf|nan)", re.IGNORECASE)  # it would turn into null, and so vanish
_SUSPECTS = {
    r"(?m)^ *\t": "indent with spaces, not tabs",
    "\N{NO-BREAK SPACE}": "replace the no-break space with an ordinary one",
    "```": "remove the Markdown fence",
    r"(?m)^\s*//": "remove the // comment",
    r",\s*[}\]]": "remove the trailing comma",
    r"\{\{": "render the template first",
}


def split_documents(data: bytes) -> list[msgspec.Raw]:
    """Every document in `data`, as JSON. Empty YAML documents are left out."""
    try:
        encoding = json.detect_encoding(data)
        utf8 = data if encoding == "utf-8" else data.decode(encoding).encode()
        if whole := as_one_json(utf8, msgspec.Raw):  # a view, since a dump may be gigabytes
            return [whole]
        text = utf8.decode()
        is_json = _STARTS_AS_JSON.match(text) and "\n---" not in text
        return _json_documents(text) if is_json else _yaml_documents(text)
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise InputError(f"line {line}: not UTF-8 text; save the file as UTF-8") from None
    except json.JSONDecodeError as error:
        raise InputError(
            f"line {error.lineno}, column {error.colno}: invalid JSON: {error.msg}{_suspect(text, error.lineno)}"
        ) from None
    except yaml.MarkedYAMLError as error:
        suspect = _suspect(text, error.problem_mark.line + 1 if error.problem_mark else 1)
        raise InputError(f"{_place(error.problem_mark)}: invalid YAML: {error.problem}{suspect}") from None
    except (yaml.YAMLError, ValueError, TypeError) as error:
        raise InputError(f"unreadable: {str(error).splitlines()[0]}") from None
    except RecursionError:
        raise InputError(f"nested deeper than {MAX_DEPTH} levels") from None


def as_one_json(data: Text, shape: type[T]) -> T | None:
    """None unless `data` is a single JSON document of this shape, in UTF-8. Raises `RecursionError`."""
    with suppress(msgspec.DecodeError, UnicodeDecodeError):
        if _STARTS_AS_JSON.match(data[:1000].decode(errors="ignore")):
            pieces = (data[start : start + _PIECE] for start in range(0, len(data), _PIECE))
            deque(codecs.iterdecode(pieces, "utf-8"), maxlen=0)  # msgspec does not check the strings that it skips
            return msgspec.json.decode(data, type=shape)
    return None


def one_object(data: bytes, wanted: str) -> dict[str, Any]:
    """The only document, without its nulls. `wanted` completes the error's "must hold one"."""
    match [without_nulls(msgspec.json.decode(document)) for document in split_documents(data)]:
        case [dict(document)]:
            return document
    raise InputError(f"must hold one {wanted}")


def without_nulls(value: Any, levels: int = MAX_DEPTH) -> Any:
    """Kubernetes treats a null field as an absent one. We read no field further down than `levels`."""
    if isinstance(value, dict) and levels:
        return {key: without_nulls(item, levels - 1) for key, item in value.items() if item is not None}
    return [without_nulls(item, levels - 1) for item in value] if isinstance(value, list) and levels else value


def _json_documents(text: str) -> list[msgspec.Raw]:
    """Several in a row, as `kubectl get -o json >> file` leaves them, or a mistake, whose line this finds."""
    documents, start = [], len(text) - len(text.lstrip())
    while start < len(text):
        document, end = json.JSONDecoder(parse_float=_finite, parse_constant=_finite).raw_decode(text, start)
        documents.append(msgspec.Raw(msgspec.json.encode(document)))
        space = _SPACE.match(text, end)
        start = space.end() if space else end
    return documents


class _Loader(yaml.CSafeLoader):
    """As kubectl, it leaves as text what YAML 1.1 takes for a date, for a number in base 60 (`22:22`), or for `=`."""

    def construct_object(self, node: yaml.Node, deep: bool = False) -> Any:
        if not isinstance(node, yaml.ScalarNode):
            return super().construct_object(node, deep)
        kind = node.tag.removeprefix("tag:yaml.org,2002:")
        if kind in ("str", "timestamp", "value", "merge") or (kind in ("int", "float") and ":" in node.value):
            return node.value
        try:
            return super().construct_object(node, deep)
        except LookupError:  # PyYAML trusts an explicit tag
            raise InputError(f"{_place(node.start_mark)}: {node.value!r} is not a valid {kind}") from None


def _yaml_documents(text: str) -> list[msgspec.Raw]:
    _check_structure(text)
    documents = yaml.load_all(text, Loader=_Loader)
    return [msgspec.Raw(msgspec.json.encode(document)) for document in documents if document is not None]


@dataclass(slots=True)
class _Collection:
    anchor: str | None
    size_before: int
    keys: set[str] | None  # None for a sequence
    children: int = field(default=0)


def _check_structure(text: str) -> None:
    """Refuses what the loader would crash on, or silently drop: deep nesting, alias bombs and repeated keys."""
    stack: list[_Collection] = []
    anchored_sizes: dict[str | None, int] = {}
    size = 0
    for event in yaml.parse(text, Loader=yaml.CSafeLoader):
        if isinstance(event, yaml.CollectionEndEvent):
            closed = stack.pop()
            anchored_sizes[closed.anchor] = size - closed.size_before
        if not isinstance(event, yaml.NodeEvent):
            continue
        if stack:
            parent = stack[-1]
            if parent.keys is not None and parent.children % 2 == 0 and isinstance(event, yaml.ScalarEvent):
                if event.value in parent.keys and event.value != "<<":
                    raise InputError(
                        f"{_place(event.start_mark)}: the key {event.value!r} is repeated; "
                        "if a new object starts here, put a line with --- before it"
                    )
                parent.keys.add(event.value)
            parent.children += 1
        if isinstance(event, yaml.ScalarEvent):
            if not event.style and _NOT_FINITE.fullmatch(event.value):
                raise InputError(f"{_place(event.start_mark)}: {event.value} is not a finite number")
            anchored_sizes[event.anchor] = len(event.value) + 1
            size += len(event.value) + 1
        elif isinstance(event, yaml.AliasEvent):
            size += anchored_sizes.get(event.anchor, 0)
            if size > len(text) + MAX_ALIAS_EXPANSION:
                raise InputError(f"{_place(event.start_mark)}: aliases add over {MAX_ALIAS_EXPANSION:,} characters")
        else:
            stack.append(_Collection(event.anchor, size, set() if isinstance(event, yaml.MappingStartEvent) else None))
            size += 1
            if len(stack) > MAX_DEPTH:
                raise InputError(f"{_place(event.start_mark)}: nested deeper than {MAX_DEPTH} levels")


def _place(mark: Any) -> str:
    return f"line {mark.line + 1}, column {mark.column + 1}"


def _finite(text: str) -> float:
    if not math.isfinite(float(text)):
        raise InputError(f"{text} is not a finite number")
    return float(text)


def _suspect(text: str, line: int) -> str:
    """The likely cause of a syntax error, which is often hard to see and a line or two above where parsing stopped."""
    nearby = "\n".join(text.split("\n", line)[max(line - 3, 0) : line])
    return next((f"; {advice}" for pattern, advice in _SUSPECTS.items() if re.search(pattern, nearby)), "")
