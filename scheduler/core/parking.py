"""Pods that wait for the cluster to change, grouped so that one hint answers for all like pods."""

from collections.abc import Hashable, Mapping
from typing import Any

from scheduler.cache.change import Change, On
from scheduler.framework.plugin import Plugin

# Why a pod waits: the plugins that rejected it, each with the pod's signature. None stands for the lack of any node.
Blockers = Mapping[Plugin[Any] | None, Hashable]


class Parking:
    def __init__(self) -> None:
        self._blockers: dict[str, Blockers] = {}
        self._groups: dict[Plugin[Any] | None, dict[Hashable, dict[str, None]]] = {}

    def add(self, uid: str, blockers: Blockers) -> None:
        self._blockers[uid] = blockers
        for plugin, signature in blockers.items():
            self._groups.setdefault(plugin, {}).setdefault(signature, {})[uid] = None

    def discard(self, uid: str) -> None:
        for plugin, signature in self._blockers.pop(uid, {}).items():
            groups = self._groups[plugin]
            del groups[signature][uid]
            if not groups[signature]:
                del groups[signature]
            if not groups:
                del self._groups[plugin]

    def blocked_by(self, plugin: Plugin[Any]) -> list[str]:
        return [uid for uids in self._groups.get(plugin, {}).values() for uid in uids]

    def helped_by(self, change: Change) -> list[str]:
        helped: dict[str, None] = {}
        for plugin, groups in self._groups.items():
            if change.what & (plugin.wakes_on if plugin else On.NodeAdd):
                for signature, uids in groups.items():
                    if plugin is None or _may_help(plugin, signature, change):
                        helped |= uids
        return list(helped)


def _may_help(plugin: Plugin[Any], signature: Hashable, change: Change) -> bool:
    try:
        return plugin.hint(signature, change)
    except Exception:  # a needless attempt is harmless, and a missed one is not
        return True
