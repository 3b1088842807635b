"""Which nodes meet a pod's node affinity, and which repel it. Topology spread needs both answers too."""

import numpy as np

from scheduler.cache.arrays import Mask, Rows
from scheduler.cache.column import Column
from scheduler.cache.nodes import NodeTable
from scheduler.model.rules import NodeRules, NodeTerm, Toleration
from scheduler.model.selectors import Requirement


def meets_term(nodes: NodeTable, term: NodeTerm, rows: Rows) -> Mask:
    mask = np.ones(len(rows), bool)
    for requirement in term.labels.requirements:
        mask &= _meets(nodes.label(requirement.key), requirement, rows)
    for requirement in term.names:
        mask &= _meets(nodes.names(), requirement, rows)
    return mask


def meets_rules(nodes: NodeTable, rules: NodeRules, rows: Rows) -> Mask:
    mask = np.full(len(rows), rules.required is None)
    for term in rules.required or ():
        mask |= meets_term(nodes, term, rows)
    mask &= meets_term(nodes, NodeTerm(rules.selector), rows)
    return mask


def repelled(nodes: NodeTable, tolerations: tuple[Toleration, ...], rows: Rows) -> Mask:
    repelling = nodes.taints().apply(lambda taints: any(taint.repels(tolerations) for taint in taints or ()), rows)
    return repelling.astype(bool)


def _meets(column: Column[str], requirement: Requirement, rows: Rows) -> Mask:
    if requirement.operator in ("In", "NotIn"):  # by look-up, since a column may hold a value per node
        listed = column.among(requirement.values, rows)
        return listed if requirement.operator == "In" else ~listed
    return column.apply(requirement.accepts, rows).astype(bool)
