"""Any number of hollow kubelets, on one watch of nodes and one of pods. Without a client, they stand alone."""

import asyncio
from collections import defaultdict
from collections.abc import Callable, Coroutine
from dataclasses import replace
from functools import partial
from typing import Any

from msgspec import Raw, json

from scheduler.kube.client import Client
from scheduler.kube.informer import Informer
from scheduler.kubelet.api import Api
from scheduler.kubelet.lifecycle import Status
from scheduler.kubelet.nodes import HollowNode
from scheduler.kubelet.pods import Pods
from scheduler.kubelet.registration import Registration, node_manifest
from scheduler.kubelet.settings import HOLLOW, OWNER, Settings
from scheduler.kubelet.static_pods import StaticPods
from scheduler.kubelet.workload import MIRROR, Workload, workload_of
from scheduler.model.kinds import NODE, POD
from scheduler.model.objects import ApiObject, Node, Pod


class Fleet:
    def __init__(self, settings: Settings, tasks: asyncio.TaskGroup, client: Client | None = None) -> None:
        self.nodes: dict[str, HollowNode] = {}
        self.pods = Pods(settings, tasks)
        self.holds = 0  # while above 0, no new pod is taken
        self._settings = settings
        self._names = frozenset(settings.names)
        self._tasks = tasks
        self._api = Api(client) if client else None
        self._registration = Registration(self._api, settings) if self._api else None
        self.static = StaticPods(settings, self.pods, self._api)
        self._informers: list[Informer] = []
        self._running: list[asyncio.Task[None]] = []
        self._beats: dict[str, asyncio.Task[None]] = {}
        self._arrivals: defaultdict[str, dict[str, Workload]] = defaultdict(dict)  # by node and UID
        self._reconcile = asyncio.Event()

    @property
    def current(self) -> bool:
        return all(informer.current for informer in self._informers)

    @property
    def pods_version(self) -> int:
        return int(self._informers[-1].version or 0)

    async def start(self) -> None:
        settings = self._settings
        if self._api and self._registration:
            await self._registration.enter()
            if self._registration.is_withdrawn:
                return
            selector = f"spec.nodeName={settings.names[0]}" if len(settings.names) == 1 else "spec.nodeName!="
            kinds = NODE, replace(POD, field_selector=selector)
            self._informers = [Informer(self._api.client, kind, self, may_give_up=False) for kind in kinds]
        else:
            for name in settings.names:
                self.seen(NODE.read(json.encode(node_manifest(name, settings)))[0], Raw())
        work: list[Callable[[], Coroutine[Any, Any, None]]] = [informer.run for informer in self._informers]
        if settings.manifest_path:
            self.static.read_files()
            work.append(self._poll_files)
        if settings.manifest_url:
            await self.static.read_url()
            work.append(self._poll_url)
        if not self._api:
            await self.static.reconcile(self.nodes)
        self._running = [self._tasks.create_task(each()) for each in (*work, self._follow_static_pods)]

    async def stop(self) -> None:
        """Removes the nodes that we registered."""
        for task in (*self._running, *self._beats.values()):
            task.cancel()
        for uid in list(self.pods.held):
            self.pods.drop(uid)
        if self._registration:
            await self._registration.withdraw()

    def seen(self, subject: ApiObject, raw: Raw) -> None:
        if isinstance(subject, Node):
            self._node_seen(subject)
        elif isinstance(subject, Pod) and (self._settings.adopts or subject.node_name in self._names):
            if MIRROR in subject.annotations and not self._settings.adopts:
                self.static.mirrors[subject.uid] = subject
                self._reconcile.set()
            elif subject.uid in self.pods.held:
                self._pod_changed(workload_of(subject, raw))
            else:
                self._arrivals[subject.node_name][subject.uid] = workload_of(subject, raw)

    def gone(self, subject: ApiObject) -> None:
        if isinstance(subject, Pod):
            self._arrivals.get(subject.node_name, {}).pop(subject.uid, None)
            self.pods.drop(subject.uid)
            if self.static.mirrors.pop(subject.uid, None):
                self._reconcile.set()
        elif subject.name in self.nodes and self.nodes[subject.name].node.uid == subject.uid:
            self._let_go(subject.name)

    def wake(self) -> None:
        """Takes in the pods that have come: those that run already, and then the oldest."""
        if self.holds or not self.current:
            return
        for name in [name for name, waiting in self._arrivals.items() if name in self.nodes or not waiting]:
            waiting = self._arrivals.pop(name).values()
            for each in sorted(waiting, key=lambda each: (each.status.phase != "Running", each.pod.created)):
                self.pods.take(
                    each, self.nodes[name], partial(self._publish, each.pod), partial(self._confirm, each.pod.uid)
                )

    def _node_seen(self, node: Node) -> None:
        known = self.nodes.get(node.name)
        identity = self._settings.identity
        is_free = node.labels.get(HOLLOW) == "true" and node.labels.get(OWNER, identity) == identity
        is_ours = self._settings.adopts or (node.name in self._names and is_free)
        if known and not (is_ours and known.node.uid == node.uid):
            self._let_go(node.name)
        if not is_ours:
            return
        if node.name not in self.nodes:
            self.nodes[node.name] = HollowNode(node, self._settings)
            self._reconcile.set()
            if self._api:
                self._beats[node.name] = self._tasks.create_task(self.nodes[node.name].beat(self._api))
        self.nodes[node.name].node = node
        self.pods.admitted.set_object(node, exists=True)

    def _let_go(self, name: str) -> None:
        hollow = self.nodes.pop(name)
        self._beats.pop(name).cancel()
        table = self.pods.admitted.nodes
        for held in [self.pods.held[pod.uid] for pod in table.pods(table.row_of[name])]:
            self.pods.drop(held.workload.pod.uid)
            if held.workload.source == "api":  # in case a node of this name comes back
                self._arrivals[name][held.workload.pod.uid] = held.workload
        self.pods.admitted.set_object(hollow.node, exists=False)
        self._reconcile.set()

    def _pod_changed(self, workload: Workload) -> None:
        held = self.pods.held[workload.pod.uid]
        was_ready, was_terminating = held.workload.readiness, held.workload.pod.terminating
        self.pods.update(workload)
        if held.task and held.task.done() and workload.pod.terminating and not was_terminating:
            held.task = self._tasks.create_task(self._confirm(workload.pod.uid))
        # The node controller marks pods unready while their node is silent.
        elif (was_ready, workload.readiness) == ("True", "False") and held.lifecycle and held.lifecycle.is_running:
            self._tasks.create_task(self._publish(workload.pod, held.lifecycle.running_status()))

    async def _publish(self, pod: Pod, status: Status) -> None:
        assert self._api is not None
        await self._api.tell("PATCH", f"{pod.path}/status", {"metadata": {"uid": pod.uid}, "status": status})

    async def _confirm(self, uid: str) -> None:
        pod = self.pods.held[uid].workload.pod
        if self._api and pod.terminating:
            if not self.pods.held[uid].workload.grace_seconds:  # the server removes it itself, unless it fails midway
                await asyncio.sleep(1)
            await self._api.tell("DELETE", pod.path, {"gracePeriodSeconds": 0, "preconditions": {"uid": uid}})

    async def _poll_files(self) -> None:
        while True:
            await asyncio.sleep(self._settings.file_check_seconds)
            self.static.read_files()
            self._reconcile.set()

    async def _poll_url(self) -> None:
        while True:
            await asyncio.sleep(self._settings.http_check_seconds)
            await self.static.read_url()
            self._reconcile.set()

    async def _follow_static_pods(self) -> None:
        while True:
            await self._reconcile.wait()
            await asyncio.sleep(0.1)
            if self.current:
                self._reconcile.clear()
                await self.static.reconcile(self.nodes)
