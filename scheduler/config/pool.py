"""`--node-selector`: a pool of nodes, which becomes part of every profile's `addedAffinity`."""

import re
from typing import Any

from msgspec import convert
from msgspec.structs import replace

from scheduler.cache.matching import meets_rules
from scheduler.cache.nodes import NodeTable
from scheduler.config.profiles import multi_point, plugin_sets
from scheduler.config.schema import Configuration, PluginConfig, ProfileConfig
from scheduler.model.errors import InputError
from scheduler.model.parse_rules import parse_node_affinity
from scheduler.model.selectors import LABEL_KEY, LABEL_VALUE, parse_int64
from scheduler.model.wire import REQUIRED, NodeAffinity

Pool = list[dict[str, Any]]  # as a term's matchExpressions

_PLUGIN = "NodeAffinity"
_WORD = r"[^\s,=!<>()]"
_REQUIREMENT = re.compile(
    rf"\s*(?:(!?)\s*({_WORD}+)|({_WORD}+)(?:\s*(==|=|!=|>|<)\s*({_WORD}*)|\s+(in|notin)\s*\(([^()]*)\)))\s*(?:,(?!\s*\Z)|\Z)"
)
_OPERATORS = {"=": "In", "==": "In", "in": "In", "!=": "NotIn", "notin": "NotIn", ">": "Gt", "<": "Lt"}
_MOST_CHARACTERS = 4096


def parse_pool(text: str) -> Pool:
    """In kubectl's syntax. An empty text is refused: it is likelier an unset variable than a wish for every node."""
    pool, at = Pool(), 0
    while at < len(text) or not pool:
        match = _REQUIREMENT.match(text, at) if len(text) <= _MOST_CHARACTERS else None
        if not match:
            raise InputError(f"--node-selector: cannot read {text[at : at + 80]!r}; write it as for kubectl: pool=gpu")
        negated, bare, key, sign, value, word, listed = match.groups()
        values = [] if bare else [value] if sign else [each.strip() for each in listed.split(",")]
        operator = ("DoesNotExist" if negated else "Exists") if bare else _OPERATORS[sign or word]
        is_valid = (lambda each: parse_int64(each) is not None) if operator in ("Gt", "Lt") else LABEL_VALUE.fullmatch
        if not (LABEL_KEY.fullmatch(bare or key) and all(map(is_valid, values))):
            raise InputError(f"--node-selector: {match[0].strip(' ,')!r} has a key or value that no label can have")
        pool.append({"key": bare or key, "operator": operator, "values": values})
        at = match.end()
    return pool


def size(pool: Pool, nodes: NodeTable) -> int:
    affinity = convert(_narrowed({}, pool), NodeAffinity)
    return int((nodes.present & meets_rules(nodes, parse_node_affinity(affinity, ""), nodes.all_rows)).sum())


def confined(config: Configuration, pool: Pool) -> Configuration:
    return replace(config, profiles=tuple(_confined(each, pool) for each in config.profiles)) if pool else config


def _confined(profile: ProfileConfig, pool: Pool) -> ProfileConfig:
    filters = plugin_sets(profile)["filter"]
    inherited = () if {"*", _PLUGIN} & {ref.name for ref in filters.disabled} else multi_point(profile)
    if all(ref.name != _PLUGIN for ref in (*inherited, *filters.enabled)):
        raise InputError(f"--node-selector needs {_PLUGIN}'s filter, which profile {profile.scheduler_name} disables")
    entries = {entry.name: entry for entry in profile.plugin_config}
    args = entries[_PLUGIN].args if _PLUGIN in entries else {}
    entries[_PLUGIN] = PluginConfig(_PLUGIN, args | {"addedAffinity": _narrowed(args.get("addedAffinity", {}), pool)})
    return replace(profile, plugin_config=tuple(entries.values()))


def _narrowed(affinity: dict[str, Any], pool: Pool) -> dict[str, Any]:
    """The node affinity, requiring the pool as well."""
    terms = [
        # A term with no requirement matches no node, and must go on doing so.
        term | {"matchExpressions": [*term.get("matchExpressions", ()), *pool]} if any(term.values()) else term
        for term in affinity.get(REQUIRED, {}).get("nodeSelectorTerms", ())
    ]
    return affinity | {REQUIRED: {"nodeSelectorTerms": terms if REQUIRED in affinity else [{"matchExpressions": pool}]}}
