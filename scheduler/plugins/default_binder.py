"""Binds a pod through the API server."""

from scheduler.framework.plugin import Api, Plugin
from scheduler.model.objects import Pod


class DefaultBinder(Plugin[Pod]):
    async def bind(self, api: Api, pod: Pod, node_name: str) -> None:
        binding = {
            "apiVersion": "v1",
            "kind": "Binding",
            # With the UID, the server refuses to bind a newer pod of the same name, which we never judged.
            "metadata": {"name": pod.name, "uid": pod.uid},
            "target": {"kind": "Node", "name": node_name},
        }
        await api.request("POST", f"{pod.path}/binding", binding)
