"""Clusters as kubectl and `berth snapshot` would save them, for the offline commands to read."""

import dataclasses
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path
from random import Random
from uuid import UUID

import yaml
from msgspec import json

from benchmarks.workloads import WORKLOADS, Workload
from scheduler.offline.scrub import scrub
from scheduler.testing import Manifest, pod_term, service, spread

PODS_PER_NODE = 30  # as at Kubernetes' limit of 150,000 on 5,000
_REPLICAS = (2, 3, 5, 10, 30, 250)  # of each application in turn, which makes 3,000 of them
_THEN = "2030-01-01T00:00:00Z"
_random = Random(1)


def save(file: Path, manifests: Iterable[Manifest]) -> Path:
    with file.open("wb") as stream:
        if file.suffix == ".yaml":
            stream.write(b"kind: List\nitems:\n")
            for each in manifests:  # copied, or a shared part would become an alias
                yaml.dump([json.decode(json.encode(each))], stream, yaml.CSafeDumper, encoding="utf-8")
        else:
            stream.write(b'{"apiVersion":"v1","kind":"List","items":[')
            stream.writelines((b",\n" if n else b"\n") + json.encode(each) for n, each in enumerate(manifests))
            stream.write(b"\n]}\n")
    return file


def constrained(nodes: int, pods: int) -> Workload:
    return dataclasses.replace(WORKLOADS["constrained"], node_count=nodes, pod_count=pods)


def backlog(nodes: int, pods: int) -> Iterator[Manifest]:
    workload = constrained(nodes, pods)
    return map(_stored, chain(workload.nodes(), workload.pods()))


def running_cluster(node_count: int) -> Iterator[Manifest]:
    """As `berth snapshot` saves one: Deployments, their Services and their running pods, in order of name."""
    nodes = []
    for node in constrained(node_count, 0).nodes():
        nodes.append(node["metadata"]["name"])
        images = [[f"example.com/app-{n}@sha256:{n:064x}", f"example.com/app-{n}:1"] for n in _some(3000, 25)]
        node["status"]["images"] = [{"names": names, "sizeBytes": 10**8} for names in images]
        node["status"]["conditions"] = _conditions("MemoryPressure", "DiskPressure", "PIDPressure", "Ready")
        yield _stored(node)
    app, left = 0, node_count * PODS_PER_NODE
    while left:
        replicas = min(_REPLICAS[app % len(_REPLICAS)], left)
        yield from _application(app, [nodes[n] for n in _some(node_count, replicas)])
        app, left = app + 1, left - replicas


def _application(app: int, nodes: list[str]) -> Iterator[Manifest]:
    name, namespace, revision = f"app-{app}", f"team-{app // 30}", revision_of(app)
    selector = {"app.kubernetes.io/name": name, "app.kubernetes.io/instance": "production"}
    labels = selector | {"pod-template-hash": revision}
    sizes = {"cpu": f"{50 + app % 200}m", "memory": f"{64 * (1 + app % 7)}Mi"}
    containers = [
        {
            "name": container,
            "image": f"example.com/{container}:1",
            "imagePullPolicy": "IfNotPresent",
            "ports": [{"containerPort": 8080 + number, "name": f"http-{number}", "protocol": "TCP"}],
            "resources": {"limits": {"memory": sizes["memory"]}, "requests": sizes},
        }
        for number, container in enumerate([name, "proxy"][: 1 + app // 6 % 2])
    ]
    apart = {
        "preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 100, "podAffinityTerm": pod_term(selector)}]
    }
    spec = {
        "containers": containers,
        "dnsPolicy": "ClusterFirst",
        "restartPolicy": "Always",
        "schedulerName": "berth",
        "securityContext": {"runAsNonRoot": True},
        "serviceAccountName": name,
        "terminationGracePeriodSeconds": 30,
    } | (
        {"affinity": {"podAntiAffinity": apart}, "topologySpreadConstraints": [spread(selector)]} if app % 5 < 2 else {}
    )

    def workload(kind: str, name: str, labels: dict[str, str], **metadata: object) -> Manifest:
        template = {"metadata": {"labels": labels}, "spec": spec}
        head = {"apiVersion": "apps/v1", "kind": kind, "metadata": {"name": name, "namespace": namespace, **metadata}}
        body = {"replicas": len(nodes), "selector": {"matchLabels": labels}, "template": template}
        return _stored(head | {"spec": body, "status": {"replicas": len(nodes), "readyReplicas": len(nodes)}})

    deployment = workload("Deployment", name, selector)
    replica_set = workload("ReplicaSet", f"{name}-{revision}", labels, ownerReferences=_owned_by(deployment))
    yield from (_stored(service(name, selector, namespace)), deployment, replica_set)
    for number, node in enumerate(nodes):
        metadata = {
            "name": f"{name}-{revision}-{number:05}",
            "generateName": f"{name}-{revision}-",
            "namespace": namespace,
            "labels": labels,
            "annotations": {"prometheus.io/port": "8080", "prometheus.io/scrape": "true"},
            "ownerReferences": _owned_by(replica_set),
        }
        pod = {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec | _admitted(node)}
        yield scrub(_stored(pod | {"status": _running(containers)}))


def revision_of(app: int) -> str:
    return f"{Random(app).getrandbits(40):010x}"


def _admitted(node: str) -> Manifest:
    own_namespace = {"fieldRef": {"apiVersion": "v1", "fieldPath": "metadata.namespace"}, "path": "namespace"}
    sources = [
        {"serviceAccountToken": {"expirationSeconds": 3607, "path": "token"}},
        {"configMap": {"items": [{"key": "ca.crt", "path": "ca.crt"}], "name": "kube-root-ca.crt"}},
        {"downwardAPI": {"items": [own_namespace]}},
    ]
    token = {"name": f"kube-api-access-{_random.getrandbits(20):05x}"}
    return {
        "enableServiceLinks": True,
        "nodeName": node,
        "preemptionPolicy": "PreemptLowerPriority",
        "priority": 0,
        "tolerations": [
            {"effect": "NoExecute", "key": f"node.kubernetes.io/{key}", "operator": "Exists", "tolerationSeconds": 300}
            for key in ("not-ready", "unreachable")
        ],
        "volumes": [token | {"projected": {"defaultMode": 420, "sources": sources}}],
    }


def _running(containers: list[Manifest]) -> Manifest:
    host, own = (".".join(map(str, [10, *_random.randbytes(3)])) for _ in range(2))
    started = f"2030-01-01T00:{_random.randrange(60):02}:{_random.randrange(60):02}Z"
    statuses = [
        {
            "allocatedResources": each["resources"]["requests"],
            "imageID": f"{each['image']}@sha256:{0:064x}",
            "ready": True,
            "restartCount": 0,
            "started": True,
            "state": {"running": {"startedAt": started}},
        }
        | {key: each[key] for key in ("name", "image", "resources")}
        for each in containers
    ]
    return {
        "conditions": _conditions(
            "PodReadyToStartContainers", "Initialized", "Ready", "ContainersReady", "PodScheduled"
        ),
        "containerStatuses": statuses,
        "hostIP": host,
        "hostIPs": [{"ip": host}],
        "phase": "Running",
        "podIP": own,
        "podIPs": [{"ip": own}],
        "qosClass": "Burstable",
        "startTime": started,
    }


def _conditions(*types: str) -> list[Manifest]:
    times = {"lastProbeTime": None, "lastTransitionTime": _THEN}
    return [times | {"status": str("Pressure" not in each), "type": each} for each in types]


def _owned_by(owner: Manifest) -> list[Manifest]:
    identity = {"kind": owner["kind"], "name": owner["metadata"]["name"], "uid": owner["metadata"]["uid"]}
    return [{"apiVersion": "apps/v1", "blockOwnerDeletion": True, "controller": True} | identity]


def _stored(manifest: Manifest) -> Manifest:
    uid, version = UUID(int=_random.getrandbits(128)), _random.getrandbits(28)
    manifest["metadata"] |= {"uid": str(uid), "resourceVersion": str(version), "creationTimestamp": _THEN}
    return manifest


def _some(among: int, count: int) -> list[int]:
    return _random.choices(range(among), k=count)
