"""Seeded random manifests that use every rule, from small pools of values so that the rules collide."""

from random import Random

from scheduler.model.rules import HOSTNAME_LABEL, ZONE_LABEL
from scheduler.testing import node, pod, service
from tests.support.cli import with_args

NAMESPACES = {"default": {}, "shop": {"env": "prod"}, "ml": {"env": "test"}}
APPS = ["web", "db", "cache"]
TOPOLOGY_KEYS = [HOSTNAME_LABEL, ZONE_LABEL, "rack"]
IMAGES = {
    "example.com/big:1": 1_900_000_000,
    "example.com/mid:latest": 400_000_000,
    "host:5000/small:latest": 30_000_000,
}
TAINTS = ["dedicated=ml:NoSchedule", "spot:PreferNoSchedule", "old=yes:PreferNoSchedule", "broken:NoExecute"]
GPU = "nvidia.com/gpu"

_WEIGHTED = [
    {"name": "cpu", "weight": 3},
    {"name": "memory"},
    {"name": GPU, "weight": 5},
    {"name": "ephemeral-storage"},
]
_SHAPE = [{"utilization": 10, "score": 2}, {"utilization": 63, "score": 10}, {"utilization": 90, "score": 0}]
_NOT_GEN_3 = {"matchExpressions": [{"key": "gen", "operator": "NotIn", "values": ["3"]}]}
PROFILES = [
    {"schedulerName": "berth"},
    with_args("NodeResourcesFit", "most", scoringStrategy={"type": "MostAllocated", "resources": _WEIGHTED}),
    with_args(
        "NodeResourcesFit",
        "ratio",
        ignoredResourceGroups=["nvidia.com"],
        scoringStrategy={
            "type": "RequestedToCapacityRatio",
            "resources": _WEIGHTED,
            "requestedToCapacityRatio": {"shape": _SHAPE},
        },
    ),
    with_args("NodeResourcesBalancedAllocation", "balance", resources=[{"name": each["name"]} for each in _WEIGHTED]),
    with_args("InterPodAffinity", "selfish", hardPodAffinityWeight=30, ignorePreferredTermsOfExistingPods=True),
    with_args(
        "NodeAffinity",
        "added",
        addedAffinity={
            "requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [_NOT_GEN_3]},
            "preferredDuringSchedulingIgnoredDuringExecution": [
                {"weight": 7, "preference": {"matchExpressions": [{"key": "rack", "operator": "Exists"}]}}
            ],
        },
    ),
    with_args(
        "PodTopologySpread",
        "listed",
        defaultingType="List",
        defaultConstraints=[
            {"maxSkew": 1, "topologyKey": ZONE_LABEL, "whenUnsatisfiable": "DoNotSchedule"},
            {"maxSkew": 2, "topologyKey": "rack", "whenUnsatisfiable": "ScheduleAnyway"},
        ],
    ),
    {
        "schedulerName": "reordered",
        "plugins": {
            "multiPoint": {"enabled": [{"name": "ImageLocality", "weight": 4}, {"name": "TaintToleration"}]},
            "filter": {"enabled": [{"name": "NodeResourcesFit"}], "disabled": [{"name": "NodeUnschedulable"}]},
            "score": {"enabled": [{"name": "NodeAffinity", "weight": 9}], "disabled": [{"name": "InterPodAffinity"}]},
        },
    },
]


class Generator(Random):
    def __init__(self, seed, node_count=8):
        super().__init__(seed)
        self.node_names = [f"n{index}" for index in range(node_count)]

    def maybe(self, chance):
        return self.random() < chance

    def some(self, chance, options):
        """Each entry with that chance; a list stands for one of its values."""
        return {key: self.choice(values) for key, values in options.items() if self.maybe(chance)}

    def several(self, make, most=2):
        return [make() for _ in range(self.randint(1, most))]

    def node(self, name):
        labels = {ZONE_LABEL: ["a", "b", "c", ""], "rack": ["r1", "r2", "r3"], "gen": ["1", "3", "12", "new"]}
        extras = {GPU: ["0", "2", "8"], "ephemeral-storage": ["10Gi", "100G"], "hugepages-2Mi": ["1Gi"]}
        return node(
            name,
            cpu=self.choice(["2", "3920m", "8", "32"]),
            memory=self.choice(["4Gi", "16233412Ki", "64G"]),
            resources={"pods": self.choice(["3", "12", "110", "110"]), **self.some(0.6, extras)},
            labels=self.some(0.88, labels),
            taints=[taint for taint in TAINTS if self.maybe(0.12)],
            images={image: size for image, size in IMAGES.items() if self.maybe(0.4)},
            unschedulable=self.maybe(0.07),
        )

    def labels(self):
        return self.some(0.85, {"app": APPS, "rev": ["1", "2"]})

    def pod(self, name, **fields):
        manifest = pod(name, namespace=self.choice(["default", *NAMESPACES]), labels=self.labels(), **fields)
        spec = manifest["spec"]
        ports = iter(self.sample([80, 443, 8080, 9090], 4))
        spec["containers"] = [self.container(f"c{index}", next(ports)) for index in range(self.randint(1, 2))]
        if self.maybe(0.25):
            spec["initContainers"] = [
                self.container(f"i{index}", next(ports)) | self.some(0.5, {"restartPolicy": ["Always"]})
                for index in range(self.randint(1, 2))
            ]
        elif self.maybe(0.12):
            spec["resources"] = {"requests": self.some(0.7, {"cpu": ["3"], "memory": ["5Gi"]})}
        if self.maybe(0.4):
            spec["tolerations"] = self.several(self.toleration)
        if self.maybe(0.1):
            spec["nodeSelector"] = {ZONE_LABEL: self.choice("abc")}
        if self.maybe(0.3):
            keys = self.sample(TOPOLOGY_KEYS, self.randint(1, 2))
            spec["topologySpreadConstraints"] = [self.spread(key) for key in keys]
        spec["affinity"] = {
            "nodeAffinity": self.rules(
                0.2, lambda: {"nodeSelectorTerms": self.several(self.node_term)}, self.node_wish
            ),
            "podAffinity": self.rules(0.1, lambda: self.several(self.pod_term), self.pod_wish),
            "podAntiAffinity": self.rules(0.12, lambda: self.several(self.pod_term), self.pod_wish),
        }
        if self.maybe(0.3):
            kind = self.choice(["ReplicaSet", "StatefulSet", "ReplicationController"])
            owner = {"kind": kind, "name": self.choice(APPS), "uid": "1", "controller": True}
            manifest["metadata"]["ownerReferences"] = [owner | {"apiVersion": _api_version(kind)}]
            manifest["metadata"]["labels"]["app"] = owner["name"]
        return manifest

    def container(self, name, port):
        requests = self.some(0.7, {"cpu": ["0", "100m", "333m", "1500m"], "memory": ["0", "64Mi", "1G", "2Gi"]})
        limits = self.some(0.08, {GPU: ["1", "2"], "ephemeral-storage": ["6Gi"]})
        if requests and self.maybe(0.04):
            limits["hugepages-2Mi"] = "600Mi"
        container = {
            "name": name,
            "image": self.choice(["example.com/big:1", "example.com/mid", "host:5000/small", "example.com/absent:2"]),
            "resources": {"requests": requests | limits, "limits": limits},
        }
        if self.maybe(0.2):
            where = self.some(0.3, {"protocol": ["UDP"], "hostIP": ["10.0.0.1", "10.0.0.2", "0.0.0.0"]})
            container["ports"] = [{"containerPort": port, "hostPort": port, **where}]
        return container

    def toleration(self):
        return self.choice(
            [
                {"operator": "Exists"},
                {"operator": "Exists", "effect": self.choice(["PreferNoSchedule", "NoSchedule"])},
                {"key": "dedicated", "value": self.choice(["ml", "db"])},
                {"key": self.choice(["spot", "broken", "node.kubernetes.io/unschedulable"]), "operator": "Exists"},
            ]
        )

    def rules(self, chance, required, wish):
        rules = {"requiredDuringSchedulingIgnoredDuringExecution": required()} if self.maybe(chance) else {}
        if self.maybe(0.25):
            rules["preferredDuringSchedulingIgnoredDuringExecution"] = self.several(wish, 3)
        return rules

    def expression(self, key, values, operators=("In", "In", "NotIn", "Exists", "DoesNotExist")):
        operator = self.choice(operators)
        count = {"Exists": 0, "DoesNotExist": 0, "Gt": 1, "Lt": 1}.get(operator, self.randint(1, 2))
        return {"key": key, "operator": operator, "values": self.sample(values, count)}

    def node_term(self):
        if self.maybe(0.25):
            name = {"key": "metadata.name", "operator": self.choice(["In", "In", "NotIn"])}
            return {"matchFields": self.several(lambda: name | {"values": [self.choice([*self.node_names, "absent"])]})}
        choices = [(ZONE_LABEL, ["a", "b", "c"]), ("rack", ["r1", "r2"]), ("gen", ["2", "5"], ["Gt", "Lt"])]
        return {"matchExpressions": self.several(lambda: self.expression(*self.choice(choices)))}

    def node_wish(self):
        return {"weight": self.randint(1, 100), "preference": self.node_term()}

    def selector(self):
        if self.maybe(0.6):
            return {"matchLabels": {"app": self.choice(APPS)}}
        return {"matchExpressions": [self.expression("app", APPS)]}

    def pod_term(self):
        term = {"topologyKey": self.choice(TOPOLOGY_KEYS), "labelSelector": {} if self.maybe(0.05) else self.selector()}
        if self.maybe(0.04):
            del term["labelSelector"]
        elif self.maybe(0.15):
            term[self.choice(["matchLabelKeys", "mismatchLabelKeys"])] = ["rev"]
        scopes = {
            "namespaces": [["shop"], ["default", "ml"]],
            "namespaceSelector": [{}, {"matchLabels": {"env": "prod"}}],
        }
        return term | self.some(0.25, scopes)

    def pod_wish(self):
        return {"weight": self.randint(1, 100), "podAffinityTerm": self.pod_term()}

    def spread(self, key):
        hard, policy = self.maybe(0.5), ["Honor", "Ignore"]
        options = {"nodeAffinityPolicy": policy, "nodeTaintsPolicy": policy, "matchLabelKeys": [["rev"]]}
        return {
            "topologyKey": key,
            "maxSkew": self.choice([1, 1, 3]),
            "whenUnsatisfiable": "DoNotSchedule" if hard else "ScheduleAnyway",
            "labelSelector": self.selector(),
            **self.some(0.3, options | ({"minDomains": [2, 6]} if hard else {})),
        }

    def workload(self, kind, name, namespace):
        if kind == "Service":
            return service(name, self.choice([{"app": name}, {"app": name, "rev": "1"}, {"rev": "2"}, {}]), namespace)
        labels = {"app": name}
        template = {"metadata": {"labels": labels}, "spec": {"containers": [{"name": "c", "image": "i"}]}}
        selector = labels if kind == "ReplicationController" else {"matchLabels": labels}
        return {
            "apiVersion": _api_version(kind),
            "kind": kind,
            "metadata": {"name": name, "namespace": namespace},
            "spec": {"selector": selector, "template": template},
        }

    def workloads(self):
        return [
            self.workload(kind, app, namespace)
            for kind in ("Service", "ReplicaSet", "StatefulSet", "ReplicationController")
            for app in APPS
            for namespace in NAMESPACES
            if self.maybe(0.3)
        ]


def _api_version(kind):
    return "apps/v1" if kind.endswith("Set") else "v1"
