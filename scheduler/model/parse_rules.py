"""Selectors, affinity and spread constraints, from the wire's shapes to ours."""

from scheduler.model import wire
from scheduler.model.errors import FieldError, did_you_mean
from scheduler.model.rules import AffinityTerm, NodeRules, NodeTerm, SpreadConstraint
from scheduler.model.selectors import (
    EVERYTHING,
    LABEL_KEY,
    LABEL_VALUE,
    NOTHING,
    Requirement,
    Selector,
    parse_int64,
)

_LABEL_OPERATORS = ("In", "NotIn", "Exists", "DoesNotExist")
_NODE_OPERATORS = (*_LABEL_OPERATORS, "Gt", "Lt")
_INT32_MAX = 2**31 - 1


def parse_selector(selector: wire.LabelSelector | None, path: str) -> Selector:
    if selector is None:
        return NOTHING
    return Selector.of(selector.match_labels) & _expressions(selector.match_expressions, _LABEL_OPERATORS, path)


def parse_node_affinity(affinity: wire.NodeAffinity, path: str, *, strict: bool = False) -> NodeRules:
    """The API server admits some terms that cannot be evaluated, such as `Gt` with a word for its value.

    A required one matches no node, as upstream, unless `strict` makes it an error. A preferred one is always an error.
    """
    required = None
    if affinity.required is not None:
        required = []
        for index, term in enumerate(affinity.required.node_selector_terms):
            try:
                required.append(_node_term(term, f"{path}.{wire.REQUIRED}.nodeSelectorTerms[{index}]"))
            except FieldError as error:
                if strict or error.path.endswith(".operator"):
                    raise
                required.append(NodeTerm(NOTHING))
    preferred = []
    for index, choice in enumerate(affinity.preferred):
        at = f"{path}.{wire.PREFERRED}[{index}]"
        if choice.weight:
            weight = _within(choice.weight, 100, f"{at}.weight")
            preferred.append((weight, _node_term(choice.preference, f"{at}.preference")))
    return NodeRules(EVERYTHING, None if required is None else tuple(required), tuple(preferred))


def parse_pod_term(
    term: wire.PodAffinityTerm, path: str, namespace: str, anti: bool, weight: int | None
) -> AffinityTerm:
    by_labels = term.namespace_selector
    return AffinityTerm(
        anti=anti,
        weight=0 if weight is None else _within(weight, 100, f"{path}.weight"),
        topology_key=term.topology_key,
        selector=parse_selector(term.label_selector, f"{path}.labelSelector"),
        namespaces=frozenset(term.namespaces if term.namespaces or by_labels else [namespace]),
        namespace_selector=parse_selector(by_labels, f"{path}.namespaceSelector") if by_labels else None,
    )


def parse_spread(constraint: wire.SpreadConstraint, path: str) -> SpreadConstraint:
    return SpreadConstraint(
        hard=constraint.when_unsatisfiable == "DoNotSchedule",
        topology_key=constraint.topology_key,
        max_skew=_within(constraint.max_skew, _INT32_MAX, f"{path}.maxSkew"),
        selector=parse_selector(constraint.label_selector, f"{path}.labelSelector"),
        match_label_keys=constraint.match_label_keys,
        min_domains=constraint.min_domains,
        honors_affinity=constraint.node_affinity_policy == "Honor",
        honors_taints=constraint.node_taints_policy == "Honor",
    )


def check_label_key(key: str, path: str) -> None:
    if not LABEL_KEY.fullmatch(key):
        raise FieldError(path, f"{key!r} is not a name such as app or example.com/tier")


def _within(number: int, most: int, path: str) -> int:
    if not 1 <= number <= most:
        raise FieldError(path, f"{number} is not between 1 and {most}")
    return number


def _node_term(term: wire.NodeSelectorTerm, path: str) -> NodeTerm:
    if not (term.match_expressions or term.match_fields):
        return NodeTerm(NOTHING)
    names = []
    for index, field in enumerate(term.match_fields):
        at = f"{path}.matchFields[{index}]"
        if field.key != "metadata.name":
            raise FieldError(f"{at}.key", 'must be "metadata.name"')
        _check_operator(field, ("In", "NotIn"), at)
        if len(field.values) != 1:
            raise FieldError(f"{at}.values", "must hold exactly one name")
        names.append(Requirement(field.key, field.operator, frozenset(field.values)))
    return NodeTerm(_expressions(term.match_expressions, _NODE_OPERATORS, path), tuple(names))


def _expressions(expressions: tuple[wire.Expression, ...], operators: tuple[str, ...], path: str) -> Selector:
    for index, expression in enumerate(expressions):
        at, operator, values = f"{path}.matchExpressions[{index}]", expression.operator, expression.values
        check_label_key(expression.key, f"{at}.key")
        _check_operator(expression, operators, at)
        if operator in ("Gt", "Lt") and (len(values) != 1 or parse_int64(values[0]) is None):
            raise FieldError(f"{at}.values", f"{operator} needs exactly one integer")
        if bool(values) == (operator in ("Exists", "DoesNotExist")):
            raise FieldError(f"{at}.values", f"{operator} {'takes no values' if values else 'needs a value'}")
        for value in values:
            if not LABEL_VALUE.fullmatch(value):
                raise FieldError(f"{at}.values", f"{value!r} is not a valid label value")
    return Selector(frozenset(Requirement(each.key, each.operator, frozenset(each.values)) for each in expressions))


def _check_operator(expression: wire.Expression, operators: tuple[str, ...], path: str) -> None:
    if expression.operator not in operators:
        hint = did_you_mean(expression.operator, operators)
        raise FieldError(f"{path}.operator", f"{expression.operator!r} is not one of {', '.join(operators)}{hint}")
