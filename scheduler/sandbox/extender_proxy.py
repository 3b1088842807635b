"""Extenders' replies as the simulator shows them: with every key capitalised and present, and scores scaled."""

from typing import Any

from msgspec import convert, json

from scheduler.framework.remotes import ExtenderConfig
from scheduler.remote.extenders import POINTS_PER_SCORE, scores_in
from scheduler.remote.replies import folded

_KEYS = {
    "filter": ("Nodes", "NodeNames", "FailedNodes", "FailedAndUnresolvableNodes", "Error"),
    "preempt": ("NodeNameToMetaVictims",),
    "bind": ("Error",),
}


def as_shown(extender: ExtenderConfig, stage: str, reply: bytes) -> Any:
    """Raises `DecodeError`."""
    if stage == "prioritize":
        return [{"Host": host, "Score": score * extender.weight * POINTS_PER_SCORE} for host, score in scores_in(reply)]
    fields = folded(json.decode(reply, type=dict[str, Any] | None))
    shown = {
        key: fields.get(key.lower()) or ("" if key == "Error" else fields.get(key.lower())) for key in _KEYS[stage]
    }
    if by_node := shown.get("NodeNameToMetaVictims"):
        shown["NodeNameToMetaVictims"] = {
            name: {
                "Pods": [
                    {"UID": folded(pod).get("uid", "")}
                    for pod in convert(victims.get("pods"), list[dict[str, Any]] | None) or ()
                ],
                "NumPDBViolations": victims.get("numpdbviolations", 0),
            }
            for name, victims in ((n, folded(v)) for n, v in convert(by_node, dict[str, dict[str, Any]]).items())
        }
    return shown
