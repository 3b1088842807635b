"""Label selectors, and the queries over pods that are built from them."""

import re
from collections.abc import Iterable, Mapping

from msgspec import Struct

from scheduler.model.quantity import INT64_MAX

Labels = Mapping[str, str]

_INTEGER = re.compile(r"[+-]?[0-9]{1,64}")
_NAME = r"[A-Za-z0-9](?:[-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?"
_DNS_LABEL = r"[a-z0-9](?:[-a-z0-9]*[a-z0-9])?"
LABEL_KEY = re.compile(rf"(?:(?=[^/]{{1,253}}/){_DNS_LABEL}(?:\.{_DNS_LABEL})*/)?{_NAME}")
LABEL_VALUE = re.compile(rf"(?:{_NAME})?")


class Value(Struct, frozen=True, cache_hash=True, gc=False):
    """An immutable value that is cheap to use as a cache key."""


def parse_int64(text: str) -> int | None:
    """Go's `ParseInt`; Python's `int` accepts more, such as underscores and spaces."""
    number = int(text) if _INTEGER.fullmatch(text) else None
    return number if number is not None and -INT64_MAX - 1 <= number <= INT64_MAX else None


class Requirement(Value, frozen=True):
    key: str
    operator: str
    values: frozenset[str] = frozenset()

    def accepts(self, value: str | None) -> bool:
        """Whether a label with this value meets the requirement. None stands for a missing label."""
        match self.operator:
            case "In":
                return value in self.values
            case "NotIn":
                return value not in self.values
            case "Exists":
                return value is not None
            case "DoesNotExist":
                return value is None
        number = parse_int64(value or "")
        if number is None:
            return False
        (bound,) = map(int, self.values)
        return number > bound if self.operator == "Gt" else number < bound

    def __str__(self) -> str:
        if self.operator == "In" and len(self.values) == 1:
            return f"{self.key}={min(self.values)}"
        return f"{self.key} {self.operator} {','.join(sorted(self.values))}".rstrip()


class Selector(Value, frozen=True):
    """Every requirement must hold, so an empty selector matches everything."""

    requirements: frozenset[Requirement] = frozenset()

    @classmethod
    def of(cls, labels: Labels) -> "Selector":
        return cls(frozenset(Requirement(key, "In", frozenset([value])) for key, value in labels.items()))

    def matches(self, labels: Labels) -> bool:
        for requirement in self.requirements:  # noqa: SIM110 (twice as fast as all(), on the path of every pod)
            if not requirement.accepts(labels.get(requirement.key)):
                return False
        return True

    def __and__(self, other: "Selector") -> "Selector":
        return Selector(self.requirements | other.requirements)

    def __str__(self) -> str:
        return "a term that matches nothing" if self == NOTHING else ", ".join(sorted(map(str, self.requirements)))


EVERYTHING = Selector()
NOTHING = Selector(frozenset([Requirement("", "In")]))


class PodQuery(Value, frozen=True):
    """Which pods a rule counts. `namespaces` is None for all of them."""

    namespaces: frozenset[str] | None
    selector: Selector
    counts_terminating: bool = True

    @classmethod
    def all_of(cls, queries: Iterable["PodQuery"]) -> "PodQuery":
        namespaces, selector = None, EVERYTHING
        for query in queries:
            selector &= query.selector
            if query.namespaces is not None:
                namespaces = query.namespaces if namespaces is None else namespaces & query.namespaces
        return cls(namespaces, selector)

    def matches(self, namespace: str, labels: Labels, terminating: bool = False) -> bool:
        return (
            (self.namespaces is None or namespace in self.namespaces)
            and (self.counts_terminating or not terminating)
            and self.selector.matches(labels)
        )
