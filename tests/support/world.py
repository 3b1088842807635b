"""A core under random events, checked against plain recounts and against a scheduler that has no history."""

import copy
from collections import Counter

from msgspec.structs import replace

from scheduler.cache.cluster import Cluster
from scheduler.core.actions import Bind, Evict
from scheduler.model.objects import Pod, selects
from scheduler.offline.explain import explain
from scheduler.testing import budget, namespace, parse
from scheduler.testing.storage import attachment, claim, csi_node, uses, volume
from tests.support.core import core_with, policy_for
from tests.support.random_cluster import NAMESPACES, PROFILES, Generator

FITTING_PROFILES = [profile for profile in PROFILES if profile["schedulerName"] != "ratio"]  # which ignores GPUs


def _also_enabling(profile, enabled):
    plugins = profile.get("plugins", {})
    everywhere = plugins.get("multiPoint", {})
    return profile | {
        "plugins": plugins | {"multiPoint": everywhere | {"enabled": everywhere.get("enabled", []) + enabled}}
    }


class World:
    """What the API server holds, and the core that watches it."""

    def __init__(self, seed, plugins=()):
        enabled = [{"name": plugin.__name__, "weight": 3} for plugin in plugins]
        self.rules = [_also_enabling(profile, enabled) for profile in FITTING_PROFILES], plugins
        self.history = []
        self.random = Generator(seed, node_count=[3, 6, 20][seed % 3])
        self.core = core_with(profiles=self.rules[0], plugins=plugins)
        self.objects = {}
        self.in_flight = []
        self.evictions = []
        self.now = 0
        self.serial = 0
        self.bound_count = 0

    def put(self, manifest):
        meta = manifest["metadata"]
        meta["uid"] = f"{manifest['kind']}/{meta.get('namespace')}/{meta['name']}"
        self.objects[meta["uid"]] = manifest
        self.core.seen(parse(manifest), self.now)

    def any(self, *kinds):
        found = [manifest for manifest in self.objects.values() if manifest["kind"] in kinds]
        return copy.deepcopy(self.random.choice(found)) if found else None

    def set_node(self):
        self.put(self.random.node(self.random.choice(self.random.node_names)))

    def tweak_node(self):
        if manifest := self.any("Node"):
            part = self.random.choice(["metadata", "spec", "status"])
            self.put(manifest | {part: self.random.node(manifest["metadata"]["name"])[part]})

    def annotate_node(self):
        if manifest := self.any("Node"):
            manifest["metadata"]["annotations"] = self.random.labels()
            self.put(manifest)

    def add_pod(self):
        self.serial += 1
        name = self.random.choice(FITTING_PROFILES)["schedulerName"]
        extras = {"priority": self.random.choice([0, 0, 0, 1, 2])}
        if self.random.maybe(0.25):
            extras["volumes"] = uses(f"c{self.random.randrange(4)}")
        on = self.random.choice(self.random.node_names) if self.random.maybe(0.15) else None
        self.put(self.random.pod(f"p{self.serial}", schedulerName=name, on=on, **extras))

    def change_pod(self):
        if manifest := self.any("Pod"):
            self.random.choice(
                [
                    lambda: manifest["metadata"].update(labels=self.random.labels()),
                    lambda: manifest["metadata"].update(annotations=self.random.labels()),
                    lambda: manifest["metadata"].update(deletionTimestamp="2030-01-01T00:00:00Z"),
                    lambda: manifest["spec"].update(tolerations=[self.random.toleration()]),
                    lambda: manifest["spec"]["containers"][0].update(resources={"requests": {"cpu": "10m"}}),
                    lambda: manifest.update(status={"phase": "Succeeded"}),
                ]
            )()
            self.put(manifest)

    def set_other(self):
        name = self.random.choice(list(NAMESPACES))
        labels = self.random.some(0.7, {"env": ["prod", "test"]})
        self.put(self.random.choice([namespace(name, labels), *self.random.workloads()[:2]]))

    def set_storage(self):
        n, host = self.random.randrange(4), self.random.choice(self.random.node_names)
        mode = self.random.choice(["ReadWriteOnce", "ReadWriteOncePod"])
        limit = csi_node(host, {"disk.example.com": self.random.randrange(3)})
        self.put(self.random.choice([limit, budget("b", {"app": "web"}, n), attachment(f"v{n}", host)]))
        self.put(claim(f"c{n}", bound_to=f"v{n}", accessModes=[mode]))
        self.put(volume(f"v{n}", at=self.random.choice([None, None, host])))

    def settle_eviction(self, fails=None):
        if self.evictions:
            action = self.evictions.pop(self.random.randrange(len(self.evictions)))
            if self.random.maybe(0.2) if fails is None else fails:
                self.core.eviction_stopped(action, action.victims, Exception(), self.now)
                return
            for victim in action.victims:
                if manifest := self.objects.pop(victim.uid, None):
                    self.core.gone(parse(manifest), self.now)
            if manifest := self.any("PodDisruptionBudget"):  # as its controller would
                self.serial += 1
                manifest["metadata"]["resourceVersion"] = str(self.serial)
                self.put(manifest)

    def delete(self):
        if manifest := self.any(
            *self.random.choice([["Pod"], ["Pod"], ["Node"], ["Namespace", "Service", "ReplicaSet"]])
        ):
            self.core.gone(parse(self.objects.pop(manifest["metadata"]["uid"])), self.now)

    def decide(self):
        self.now += self.random.choice([0, 0.3, 5])
        for action in self.core.decide(self.now):
            if isinstance(action, Bind | Evict):
                self.history.append(
                    (action.pod.name, action.node_name, [each.name for each in getattr(action, "victims", ())])
                )
            if isinstance(action, Bind):
                self.check_has_room(action)
                self.in_flight.append(action)
            elif isinstance(action, Evict):
                assert all(victim.spec.priority < action.pod.spec.priority for victim in action.victims)
                self.evictions.append(action)
            if self.random.maybe(0.2):
                break

    def settle_binding(self, fails=None):
        if self.in_flight:
            bind = self.in_flight.pop(self.random.randrange(len(self.in_flight)))
            manifest = self.objects.get(bind.pod.uid)
            if self.random.maybe(0.2) if fails is None else fails:
                self.core.bind_failed(bind.pod.uid, Exception(), self.now)
            elif manifest:
                self.bound_count += 1
                self.put(manifest | {"spec": manifest["spec"] | {"nodeName": bind.node_name}})

    def charged(self):
        """From the manifests and the bindings in flight alone."""
        heading_to = {bind.pod.uid: bind.node_name for bind in self.in_flight}
        pods = [each for each in map(parse, self.objects.values()) if isinstance(each, Pod) and not each.finished]
        pods = [replace(pod, node_name=pod.node_name or heading_to.get(pod.uid, "")) for pod in pods]
        return [pod for pod in pods if pod.node_name]

    def check_has_room(self, bind):
        neighbours = [pod for pod in self.charged() if pod.node_name == bind.node_name]
        allocatable = parse(self.objects[f"Node/None/{bind.node_name}"]).allocatable
        assert len(neighbours) < allocatable["pods"]
        for name, amount in bind.pod.spec.requests.amounts:
            assert amount + sum(dict(pod.spec.requests.amounts).get(name, 0) for pod in neighbours) <= allocatable[name]
        held = [port for pod in neighbours for port in pod.spec.host_ports]
        assert not any(port.clashes_with(other) for port in bind.pod.spec.host_ports for other in held)

    def check_counts(self):
        cluster, pods = self.core.cluster, self.charged()
        assert {uid: pod.node_name for uid, pod in cluster.pods.items()} == {pod.uid: pod.node_name for pod in pods}

        def per_node(counts):
            return Counter({cluster.nodes.name(row): int(counts[row]) for row in counts.nonzero()[0]})

        for term in {term for pod in pods for term in pod.spec.affinity}:
            query = cluster.query(term)
            assert per_node(cluster.counts.matching(query)) == Counter(p.node_name for p in pods if selects(query, p))
            carriers = Counter(pod.node_name for pod in pods for own in pod.spec.affinity if own == term)
            assert per_node(cluster.counts.carrying(term)) == carriers

    def without_history(self):
        cluster = Cluster()
        for subject in map(parse, self.objects.values()):
            if not isinstance(subject, Pod):
                cluster.set_object(subject, exists=True)
        cluster.load({pod.uid: pod for pod in self.charged()})
        for nominees in self.core.cluster.nominations.by_node.values():
            for nominee in nominees.values():
                cluster.nominations.set(nominee, nominee.node_name)
        return policy_for(cluster, *self.rules)

    def check_same_verdicts(self):
        fresh = self.without_history()
        for _ in range(4):
            if manifest := self.any("Pod"):
                pod = parse(manifest)
                verdicts = [explain(pod, each.profiles[pod.spec.scheduler_name]) for each in (self.core.policy, fresh)]
                kept, recounted = (sorted(each.nodes, key=lambda node: node.name) for each in verdicts)
                assert (kept, verdicts[0].message) == (recounted, verdicts[1].message)
                if not self.evictions:  # which count against budgets that a fresh scheduler would not know of
                    assert len({each.preemption and each.preemption.cost for each in verdicts}) == 1

    def come_to_rest(self):
        """With no flush, so that only hints can have woken a pod."""
        while self.in_flight or self.evictions or self.core.next_due() is not None:
            self.decide()
            self.settle_binding(fails=False)
            self.settle_eviction(fails=False)

    def check_nothing_pending_fits(self):
        fresh = self.without_history()
        for pod in map(parse, self.objects.values()):
            if isinstance(pod, Pod) and not (pod.node_name or pod.finished or pod.terminating):
                verdict = explain(pod, fresh.profiles[pod.spec.scheduler_name])
                assert not any(node.feasible for node in verdict.nodes), f"{pod.name} fits"
        stuck = {pod.node_name for pod in self.charged() if pod.terminating}
        assert self.core.cluster.nominations.by_node.keys() <= stuck

    def live(self, rounds=12):
        events = {"set_node": 3, "tweak_node": 2, "annotate_node": 1, "add_pod": 5, "change_pod": 2, "set_other": 1}
        events |= {"delete": 3, "decide": 4, "settle_binding": 4, "settle_eviction": 2, "set_storage": 1}
        for _ in range(rounds):
            for event in self.random.choices(list(events), list(events.values()), k=self.random.choice([2, 30])):
                getattr(self, event)()
            while self.core.next_due() == 0:  # a decision that was made but not yet handed out is charged already
                self.decide()
            self.check_counts()
            self.check_same_verdicts()
            if self.random.maybe(0.7):
                self.come_to_rest()
                self.check_nothing_pending_fits()
        assert self.bound_count
