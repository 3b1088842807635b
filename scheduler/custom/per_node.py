"""A `NodePlugin` behind the array interface."""

import inspect
import math
from collections.abc import Hashable
from dataclasses import dataclass, field
from decimal import Decimal
from numbers import Real
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from scheduler.cache.arrays import Rows
from scheduler.cache.change import Change, On
from scheduler.cache.cluster import Cluster
from scheduler.custom.answers import Answers
from scheduler.custom.node_plugin import NodePlugin
from scheduler.custom.views import NodeView, NodeViews, PodView, view_of
from scheduler.framework.faults import AnswerError, quoted
from scheduler.framework.plugin import MAX_SCORE, Plugin, Rejection
from scheduler.framework.reasons import PASSED, by_reason
from scheduler.model.errors import InputError
from scheduler.model.objects import Amounts, Pod

_PARAMETERS = {"filter": ("pod", "node"), "score": ("pod", "node"), "sign": ("pod",), "refresh": ()}


@dataclass(frozen=True, slots=True)
class _Question:
    key: Hashable
    pod: PodView = field(compare=False)


class _PerNode(Plugin[_Question]):
    Rule: ClassVar[type[NodePlugin]]
    keeps_answers: ClassVar[bool] = True  # `scheduler.testing` also tries without, to check the promise of `sign`
    costly = True
    wakes_on = (On.Node | On.AssignedPod | On.AssignedPodUpdateAnnotation) & ~On.NodeDelete

    def __init__(self, args: Any, cluster: Cluster) -> None:
        super().__init__(args, cluster)
        self._rule = self.Rule(args)
        vars(self._rule).setdefault("args", args)
        self.refresh_seconds = self._rule.refresh_seconds
        self._signed = self.extends("sign") and self.keeps_answers
        views = self._views = NodeViews(self.nodes)
        self._codes = {PASSED: 0}
        self._filters = Answers(self.nodes, views, self._reason_code, np.intp)
        self._scores = Answers(self.nodes, views, self._number, np.float64 if self.Rule.better else np.int64)
        self.on_new_data += [self._filters.clear, self._scores.clear]

    @classmethod
    def extends(cls, method: str) -> bool:
        if method == "normalize_score":
            return cls.Rule.better is not None
        return method in _PARAMETERS and getattr(cls.Rule, method) is not getattr(NodePlugin, method)

    def refresh(self) -> Any:
        return self._rule.refresh()

    def take(self, data: Any) -> None:
        super().take(data)
        self._rule.data = data

    def sign(self, pod: Pod) -> _Question:
        view = view_of(pod)
        if self._signed:
            return _Question(self._rule.sign(view), view)
        self._filters.clear()  # so answers last for one attempt, whose diagnosis asks again
        self._scores.clear()
        return _Question(object(), view)

    def filter(self, question: _Question, rows: Rows) -> list[Rejection]:
        if len(self._codes) > 4 * len(self.nodes.all_rows):  # a reason may hold a number that keeps changing
            self._codes = {PASSED: 0}
            self._filters.clear()
        codes = self._filters.get(question.key, question.pod, rows)
        return by_reason(codes, list(self._codes), self.name)

    def score(self, question: _Question, rows: Rows) -> NDArray[Any]:
        return self._scores.get(question.key, question.pod, rows)

    def normalize_score(self, scores: NDArray[Any]) -> NDArray[Any]:
        """The best gets MAX_SCORE, and the worst 0."""
        merits = scores * (0.5 if self.Rule.better == "higher" else -0.5)  # halved, so that no difference overflows
        worst, best = np.fmin.reduce(merits), np.fmax.reduce(merits)
        shares = (merits - worst) / (best - worst) if best > worst else merits * 0 + 1
        return np.fmax(shares, 0) * MAX_SCORE  # type: ignore[no-any-return]

    def room(self, question: _Question) -> Amounts | None:
        return None if self._filters.reads_pods else ()

    def hint(self, question: _Question, change: Change) -> bool:
        of_the_node = bool(change.what & On.Node)
        if not (self.nodes.present[change.row] and (of_the_node or self._filters.reads_pods)):
            return False
        if of_the_node and not self._signed:  # it may have state of its own
            return True
        passes = not self._filters.afresh(question.pod, [change.row])[0]
        return passes or (of_the_node and self._filters.reads_pods)  # in which case eviction may help now

    def _reason_code(self, pod: PodView, node: NodeView) -> int:
        pod_reads = self._views.pod_reads
        reason = self._rule.filter(pod, node)
        if reason is None:
            return 0
        if not (isinstance(reason, str) and reason):
            raise AnswerError(reason, "None or a reason")
        eviction_helps = self._views.pod_reads != pod_reads  # or else the node's pods played no part
        return self._codes.setdefault((quoted(reason), eviction_helps), len(self._codes))

    def _number(self, pod: PodView, node: NodeView) -> float:
        score: Any = self._rule.score(pod, node)
        if type(score) in (int, float) or (isinstance(score, Real | Decimal) and not isinstance(score, bool)):
            if self.Rule.better and math.isfinite(score):
                return float(score)
            if 0 <= score <= MAX_SCORE:
                return int(float(score) + 0.5)
        elif score is None and self.Rule.better:
            return math.nan
        raise AnswerError(
            score,
            "a finite number or None"
            if self.Rule.better
            else f"a number from 0 to {MAX_SCORE}, unless `better` is set",
        )


def per_node(rule: type[NodePlugin]) -> type[Plugin[Any]]:
    """Raises `InputError` for a class that could never work."""
    if rule.better not in (None, "higher", "lower"):
        raise InputError('better must be "higher" or "lower"')
    for method, parameters in _PARAMETERS.items():
        function = getattr(rule.__new__(rule), method)
        try:
            inspect.signature(function).bind(*parameters)
        except TypeError:
            raise InputError(f"{method} must be defined as {method}({', '.join(['self', *parameters])})") from None
        if inspect.iscoroutinefunction(function) and method != "refresh":
            raise InputError(f"{method} cannot be async; fetch outside data in refresh")
    if rule.__init__ is not NodePlugin.__init__ and len(inspect.signature(rule.__init__).parameters) < 2:
        raise InputError("__init__ must be defined as __init__(self, args)")
    return type(rule.__name__, (_PerNode,), {"Rule": rule, "Args": rule.Args})
