"""Keeps like pods evenly spread over zones, nodes or any other label's values."""

import math
from collections.abc import Iterator
from functools import lru_cache, reduce
from operator import add
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from scheduler.cache.arrays import Ints, Mask, Rows, highest, lowest
from scheduler.cache.change import Change, On
from scheduler.cache.cluster import Cluster
from scheduler.cache.column import MISSING, Column
from scheduler.cache.matching import meets_rules, repelled
from scheduler.framework.plugin import MAX_SCORE, SKIP, OrSkip, Plugin, PluginArgs, Rejection
from scheduler.framework.scoring import round_half_up
from scheduler.model import wire
from scheduler.model.errors import FieldError
from scheduler.model.kinds import WORKLOADS, Kind
from scheduler.model.objects import Pod, selects
from scheduler.model.parse_rules import check_label_key, parse_spread
from scheduler.model.rules import HOSTNAME_LABEL, ZONE_LABEL, NodeRules, SpreadConstraint, Toleration
from scheduler.model.selectors import PodQuery, Selector, Value

_SYSTEM_DEFAULTS = (SpreadConstraint(False, HOSTNAME_LABEL, 3), SpreadConstraint(False, ZONE_LABEL, 5))
_SKEWED = "node(s) didn't match pod topology spread constraints"
_UNLABELLED = -1  # the raw score of a node that lacks one of the labels


class Scope(Value, frozen=True):
    """The nodes whose pods a constraint counts."""

    topology_key: str
    needed_keys: tuple[str, ...]
    node_rules: NodeRules
    tolerations: tuple[Toleration, ...] | None  # None if taints do not matter


class Rule(Value, frozen=True):
    constraint: SpreadConstraint
    scope: Scope
    query: PodQuery
    counts_itself: bool


class Rules(Value, frozen=True):
    hard: tuple[Rule, ...] = ()
    soft: tuple[Rule, ...] = ()
    defaulted: bool = False


class _Domains(NamedTuple):
    eligible: Mask  # per row
    codes: Rows  # of the values that eligible nodes have


_NO_RULES = Rules()


class PodTopologySpread(Plugin[Rules]):
    class Args(PluginArgs, frozen=True):
        defaulting_type: Literal["System", "List"] = "System"
        default_constraints: tuple[wire.SpreadConstraint, ...] = ()

    wakes_on = On.NodeAdd | On.NodeDelete | On.NodeUpdateLabel | On.NodeUpdateTaint | On.AssignedPod | On.WorkloadUpdate

    def __init__(self, args: Args, cluster: Cluster) -> None:
        super().__init__(args, cluster)
        self._system_defaults = args.defaulting_type == "System"
        if self._system_defaults and args.default_constraints:
            raise FieldError("defaultingType", 'must be "List" when defaultConstraints are given')
        self._defaults = _SYSTEM_DEFAULTS if self._system_defaults else _parse_defaults(args.default_constraints)
        self.watches = WORKLOADS if self._defaults else ()
        self._rules = lru_cache(maxsize=4096)(self._make_rules)
        self._domains = lru_cache(maxsize=128)(self._find_domains)

    def needs(self, pod: Pod) -> tuple[Kind, ...]:
        return self.watches if not pod.spec.spread and any(each.hard for each in self._defaults) else ()

    def sign(self, pod: Pod) -> Rules:
        spec, siblings = pod.spec, None
        if not spec.spread:
            siblings = self.cluster.workloads.siblings(pod)
            if not (siblings.requirements and self._defaults):
                return _NO_RULES
        constraints, pairs = spec.spread or self._defaults, tuple(pod.labels.items())
        return self._rules(constraints, spec.node_rules, spec.tolerations, pod.namespace, pairs, siblings)

    def _make_rules(
        self,
        constraints: tuple[SpreadConstraint, ...],
        node_rules: NodeRules,
        tolerations: tuple[Toleration, ...],
        namespace: str,
        pairs: tuple[tuple[str, str], ...],
        siblings: Selector | None,
    ) -> Rules:
        labels = dict(pairs)
        # The system defaults must also work in a cluster whose nodes have no zone.
        peers = () if siblings and self._system_defaults else constraints
        needed_keys = {hard: tuple(peer.topology_key for peer in peers if peer.hard == hard) for hard in (True, False)}

        def rule(constraint: SpreadConstraint) -> Rule:
            revision = {key: labels[key] for key in constraint.match_label_keys if key in labels}
            selector = siblings or constraint.selector & Selector.of(revision)
            scope = Scope(
                constraint.topology_key,
                needed_keys[constraint.hard],
                node_rules if constraint.honors_affinity else NodeRules(),
                tolerations if constraint.honors_taints else None,
            )
            # An empty selector counts every pod in the namespace, where kube-scheduler 1.34 counts none.
            query = PodQuery(frozenset([namespace]), selector, counts_terminating=False)
            return Rule(constraint, scope, query, selector.matches(labels))

        return Rules(
            hard=tuple(rule(constraint) for constraint in constraints if constraint.hard),
            soft=tuple(rule(constraint) for constraint in constraints if not constraint.hard),
            defaulted=siblings is not None,
        )

    def _find_domains(self, scope: Scope, column: Column[str], _version: int) -> _Domains:
        rows = self.nodes.all_rows
        eligible = self.nodes.present & self._labelled(scope, rows) & meets_rules(self.nodes, scope.node_rules, rows)
        if scope.tolerations is not None:
            eligible &= ~repelled(self.nodes, scope.tolerations, rows)
        return _Domains(eligible, np.bincount(column.codes[eligible]).nonzero()[0])

    def _labelled(self, scope: Scope, rows: Rows) -> Mask:
        labelled = np.ones(len(rows), bool)
        for key in scope.needed_keys:
            column = self.nodes.label(key)
            if not column.complete:
                labelled &= column.codes[rows] != MISSING
                if not labelled.any():
                    break
        return labelled

    def _count(self, rule: Rule, column: Column[str]) -> tuple[Ints, int]:
        """The matching pods in each domain, and in the emptiest."""
        # A column that was evicted and built again has other codes, so it is part of the key.
        eligible, codes = self._domains(rule.scope, column, self.nodes.node_changes.version)
        per_domain = column.sums(self.cluster.counts.matching(rule.query), eligible)
        return per_domain, lowest(per_domain[codes]) if len(codes) >= max(rule.constraint.min_domains, 1) else 0

    def pre_filter(self, rules: Rules) -> OrSkip:
        return None if rules.hard else SKIP

    def filter(self, rules: Rules, rows: Rows) -> Iterator[Rejection]:
        for rule in rules.hard:
            column = self.nodes.label(rule.scope.topology_key)
            codes = self.nodes.at(column.codes, rows)
            if not column.complete:
                yield Rejection(f"{_SKEWED} (missing required label)", codes == MISSING)
            per_domain, fewest = self._count(rule, column)
            most = fewest + rule.constraint.max_skew - rule.counts_itself
            yield Rejection(_SKEWED, (per_domain > most).take(codes), True)

    def pre_score(self, rules: Rules) -> OrSkip:
        return None if rules.soft else SKIP

    def score(self, rules: Rules, rows: Rows) -> Ints:
        labelled = self._labelled(rules.soft[0].scope, rows) if rules.soft else np.zeros(len(rows), bool)
        if labelled.all():
            return round_half_up(reduce(add, [self._crowding(rule, rows) for rule in rules.soft]))
        scores = np.full(len(rows), _UNLABELLED, np.int64)
        if labelled.any():
            scores[labelled] = self.score(rules, rows[labelled])
        return scores

    def _crowding(self, rule: Rule, rows: Rows) -> NDArray[np.float64]:
        column, tolerance = self.nodes.label(rule.scope.topology_key), rule.constraint.max_skew - 1
        if rule.scope.topology_key == HOSTNAME_LABEL:
            per_node = self.cluster.counts.matching(rule.query).take(rows) * math.log(len(rows) + 2) + tolerance
            return per_node if column.complete else per_node * (column.codes.take(rows) != MISSING)
        codes, (counts, _) = column.codes.take(rows), self._count(rule, column)
        is_candidate = np.zeros(len(counts), bool)
        is_candidate[codes] = True
        if blank := column.code(""):  # upstream takes a missing label and an empty one for the same domain
            for tally in (counts, is_candidate):
                tally[blank], tally[MISSING] = tally[blank] + tally[MISSING], 0
        per_domain = counts * math.log(np.count_nonzero(is_candidate) + 2) + tolerance
        per_domain[MISSING] = 0
        return per_domain.take(codes)

    def normalize_score(self, scores: Ints) -> Ints:
        least, most = lowest(scores), highest(scores)
        if least != _UNLABELLED:
            return (most + least - scores) * MAX_SCORE // most if most else np.full(len(scores), MAX_SCORE)
        normal, labelled = np.zeros(len(scores), np.int64), scores != _UNLABELLED
        if most != _UNLABELLED:
            normal[labelled] = self.normalize_score(scores[labelled])
        return normal

    def minds(self, rules: Rules, other: Pod) -> bool:
        return any(selects(rule.query, other) for rule in rules.hard)

    def hint(self, rules: Rules, change: Change) -> bool:
        if change.what is On.WorkloadUpdate:
            return rules.defaulted
        old, new = change.old_pod, change.new_pod
        return not (old or new) or any(selects(rule.query, old) != selects(rule.query, new) for rule in rules.hard)

    def advise(self, rules: Rules, rows: Rows) -> str:
        row, advice = rows[0], []
        for rule in rules.hard:
            key = rule.scope.topology_key
            column = self.nodes.label(key)
            code, (per_domain, fewest) = column.codes[row], self._count(rule, column)
            if code == MISSING:
                advice.append(f"{self.nodes.name(row)} has no label {key}")
            elif per_domain[code] + rule.counts_itself - fewest > rule.constraint.max_skew:
                advice.append(
                    f"{key}={column.values[code]} has {per_domain[code]} matching pod(s) and the emptiest domain "
                    f"has {fewest}; maxSkew is {rule.constraint.max_skew}"
                )
        return "\n".join(advice)


def _parse_defaults(given: tuple[wire.SpreadConstraint, ...]) -> tuple[SpreadConstraint, ...]:
    parsed: dict[tuple[str, bool], SpreadConstraint] = {}
    for index, each in enumerate(given):
        path = f"defaultConstraints[{index}]"
        check_label_key(each.topology_key, f"{path}.topologyKey")
        if each.label_selector is not None:
            raise FieldError(
                f"{path}.labelSelector", "must be left out: it comes from each pod's Services and controller"
            )
        constraint = parse_spread(each, path)
        if parsed.setdefault((constraint.topology_key, constraint.hard), constraint) is not constraint:
            raise FieldError(path, "repeats the topologyKey and whenUnsatisfiable of an earlier constraint")
    return tuple(parsed.values())
