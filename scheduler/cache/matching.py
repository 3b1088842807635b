"""Which nodes meet a pod's node affinity, and which repel it. Topology spread needs both answers too."""

from functools import reduce
from operator import and_, or_

import numpy as np

from scheduler.cache.arrays import Mask, Rows
from scheduler.cache.column import Column
from scheduler.cache.nodes import NodeTable
from scheduler.model.rules import NodeRules, NodeTerm, Toleration
from scheduler.model.selectors import Requirement


def meets_term(nodes: NodeTable, term: NodeTerm, rows: Rows) -> Mask:
    masks = [_meets(nodes.label(requirement.key), requirement, rows) for requirement in term.labels.requirements]
    masks += [_meets(nodes.names(), requirement, rows) for requirement in term.names]
    return reduce(and_, masks) if masks else np.ones(len(rows), bool)


def meets_rules(nodes: NodeTable, rules: NodeRules, rows: Rows) -> Mask:
    if rules.required is None:
        return meets_term(nodes, NodeTerm(rules.selector), rows)
    masks = [meets_term(nodes, term, rows) for term in rules.required]
    mask = reduce(or_, masks) if masks else np.zeros(len(rows), bool)
    return mask & meets_term(nodes, NodeTerm(rules.selector), rows) if rules.selector.requirements else mask


def repelled(nodes: NodeTable, tolerations: tuple[Toleration, ...], rows: Rows) -> Mask:
    repelling = nodes.taints().apply(lambda taints: any(taint.repels(tolerations) for taint in taints or ()), rows)
    return repelling.astype(bool)


def _meets(column: Column[str], requirement: Requirement, rows: Rows) -> Mask:
    if requirement.operator in ("In", "NotIn"):  # by look-up, since a column may hold a value per node
        listed = column.among(requirement.values, rows)
        return listed if requirement.operator == "In" else ~listed
    return column.apply(requirement.accepts, rows).astype(bool)
