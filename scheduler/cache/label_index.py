"""Two indexes between labels and selectors, so that neither side is ever searched from end to end."""

from collections.abc import Hashable
from typing import Generic, TypeVar

from scheduler.model.selectors import Labels, Selector

T = TypeVar("T", bound=Hashable)

# Something that an object can have: a label with a value, a label with any value, a namespace, or just existence.
_Mark = tuple[str | None, str | None]
_ANYTHING: _Mark = (None, None)


def _marks(namespace: str, labels: Labels) -> list[_Mark]:
    return [_ANYTHING, (None, namespace), *labels.items(), *[(key, None) for key in labels]]


class _Buckets(Generic[T]):
    def __init__(self) -> None:
        self._buckets: dict[_Mark, dict[T, None]] = {}  # dicts for their stable order

    def _file(self, item: T, marks: list[_Mark]) -> None:
        for mark in marks:
            self._buckets.setdefault(mark, {})[item] = None

    def _unfile(self, item: T, marks: list[_Mark]) -> None:
        for mark in marks:
            del self._buckets[mark][item]
            if not self._buckets[mark]:
                del self._buckets[mark]

    def _under(self, marks: list[_Mark]) -> list[T]:
        return [item for mark in marks if mark in self._buckets for item in self._buckets[mark]]

    def _narrowest(self, namespaces: frozenset[str] | None, selector: Selector) -> list[_Mark]:
        """Marks of which every matching object has exactly one, chosen for the fewest items filed under them."""
        choices: list[list[_Mark]] = []
        for requirement in selector.requirements:
            if requirement.operator == "In":
                choices.append([(requirement.key, value) for value in requirement.values])
            elif requirement.operator == "Exists":
                choices.append([(requirement.key, None)])
        if namespaces is not None:
            choices.append([(None, namespace) for namespace in namespaces])
        return min(
            choices, key=lambda marks: sum(len(self._buckets.get(mark, ())) for mark in marks), default=[_ANYTHING]
        )


class ByLabels(_Buckets[T]):
    """Items that have labels. Given a selector, finds those that may match it."""

    def add(self, item: T, namespace: str, labels: Labels) -> None:
        self._file(item, _marks(namespace, labels))

    def remove(self, item: T, namespace: str, labels: Labels) -> None:
        self._unfile(item, _marks(namespace, labels))

    def candidates(self, namespaces: frozenset[str] | None, selector: Selector) -> list[T]:
        return self._under(self._narrowest(namespaces, selector))


class BySelector(_Buckets[T]):
    """Items that have a selector. Given labels, finds those that may select them."""

    def __init__(self) -> None:
        super().__init__()
        self._filed_under: dict[T, list[_Mark]] = {}

    def add(self, item: T, namespaces: frozenset[str] | None, selector: Selector) -> None:
        self._filed_under[item] = self._narrowest(namespaces, selector)
        self._file(item, self._filed_under[item])

    def remove(self, item: T) -> None:
        self._unfile(item, self._filed_under.pop(item))

    def candidates(self, namespace: str, labels: Labels) -> list[T]:
        return self._under(_marks(namespace, labels)) if self._buckets else []
