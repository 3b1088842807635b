"""Feasible nodes and messages for pods with volumes, against the real kube-scheduler."""

import os
from random import Random

import pytest

from scheduler.model.rules import ZONE_LABEL
from scheduler.model.storage import SELECTED_NODE
from scheduler.testing import node, pod
from scheduler.testing.storage import attachment, capacity, claim, csi_driver, csi_node, storage_class, uses, volume
from tests.parity import kube_scheduler
from tests.parity.decisions import ours
from tests.support.cli import berth_json, save

DISK, EBS = "disk.example.com", "ebs.csi.aws.com"
CLASSES = [
    storage_class(),
    storage_class("zonal", DISK, allowedTopologies=[{"matchLabelExpressions": [{"key": ZONE_LABEL, "values": ["a"]}]}]),
    storage_class("pooled", "pool.example.com"),
    storage_class("ebs", "kubernetes.io/aws-ebs"),
    storage_class("now", DISK, volumeBindingMode="Immediate"),
]
INLINE = [
    {"awsElasticBlockStore": {"volumeID": "vol-1"}},
    {"awsElasticBlockStore": {"volumeID": "vol-2"}},
    {"gcePersistentDisk": {"pdName": "pd", "readOnly": True}},
    {"gcePersistentDisk": {"pdName": "pd"}},
    {"rbd": {"monitors": ["m1", "m2"], "image": "i"}},
    {"rbd": {"monitors": ["m2"], "image": "i", "readOnly": True}},
    {"iscsi": {"targetPortal": "10.0.0.1", "iqn": "iqn.2001-04.com.example:d", "lun": 0}},
]


@pytest.mark.parametrize("seed", range(int(os.environ.get("BERTH_SEEDS", "3"))))
def test_same_decisions_for_pods_with_volumes(plane, tmp_path, seed):
    random, names, sizes = Random(seed), [f"n{n}" for n in range(6)], ["1Gi", "5Gi", "20Gi"]
    pick = random.choice

    def somewhere():
        return pick([{}, {"at": pick(names)}, {"at": pick(names)}, {"at": pick("ab"), "key": ZONE_LABEL}])

    def variety():
        return pick([{}, {}, {}, {}, {"volumeMode": "Block"}, {"accessModes": ["ReadWriteMany"]}])

    cluster = [node(name, zone=pick(["a", "a", "b", None])) for name in names]
    cluster += [csi_node(name, {DISK: pick([1, 2, 9]), EBS: pick([1, 3])}) for name in names[1:]]
    cluster += [*CLASSES, csi_driver("pool.example.com")]
    cluster += [capacity(f"pool-{zone}", "pooled", pick(sizes), {ZONE_LABEL: zone}) for zone in "ab"]
    for n in range(14):
        meant = {"claimRef": {"namespace": "default", "name": f"open-{n}"}} if random.random() < 0.15 else {}
        labels = {"tier": pick(["fast", "slow"])}
        cluster.append(
            volume(
                f"free-{n}",
                pick(sizes),
                pick(["local", "local", "zonal"]),
                labels=labels,
                **somewhere() | variety() | meant,
            )
        )
    for n in range(12):
        source = pick([somewhere(), somewhere(), {"awsElasticBlockStore": {"volumeID": f"aws://a/vol-{n}"}}])
        labels = pick([{}, {}, {ZONE_LABEL: pick(["a", "a__b"])}, {"failure-domain.beta.kubernetes.io/zone": "b"}])
        mode = pick(["ReadWriteOnce", "ReadWriteOnce", "ReadWriteOncePod"])
        cluster.append(claim(f"bound-{n}", bound_to=f"used-{n}", accessModes=[mode]))
        if n:  # the first claim's volume is missing
            cluster.append(
                volume(f"used-{n}", labels=labels, claimRef={"namespace": "default", "name": f"bound-{n}"}, **source)
            )
    cluster.append(attachment("used-1", pick(names)))
    for n in range(14):
        of = pick(["local", "local", "local", "zonal", "zonal", "pooled", "pooled", "ebs", "now", "absent"])
        annotations = {SELECTED_NODE: pick(names)} if random.random() < 0.12 else {}
        selector = pick([{}, {}, {"selector": {"matchLabels": {"tier": "fast"}}}])
        cluster.append(
            claim(
                f"open-{n}", f"{random.randint(1, 9) * 700 + n}Mi", of, annotations=annotations, **variety() | selector
            )
        )

    def volumes(*sorts):
        claims = {f"{pick(sorts)}-{random.randrange(13)}" for _ in range(pick([0, 1, 1, 2, 3]))}
        return uses(*sorted(claims)) + ([{"name": "inline", **pick(INLINE)}] if random.random() < 0.3 else [])

    cluster += [pod(f"old-{n}", on=pick(names), volumes=volumes("bound")) for n in range(8)]
    plane.create(cluster)
    for manifest in cluster:
        if manifest["kind"] == "PersistentVolume":
            plane.request(
                "PATCH",
                f"/api/v1/persistentvolumes/{manifest['metadata']['name']}/status",
                {"status": manifest["status"]},
            )
    probes = [pod(f"new-{n}", volumes=volumes("bound", "open")) for n in range(70)]
    template = {"volumeClaimTemplate": {"spec": claim("")["spec"]}}
    probes.append(pod("scratch", volumes=[{"name": "tmp", "ephemeral": template}]))

    # Without PreBind, which would bind the claims.
    profile = {"schedulerName": "berth", "plugins": {"preBind": {"disabled": [{"name": "*"}]}}}
    expected = kube_scheduler.decisions(plane, [profile], probes, tmp_path)

    assert ours(berth_json("explain", *expected, "--kubeconfig", plane.kubeconfig)) == expected
    assert ours(berth_json("explain", *expected, "-f", save(tmp_path / "c.json", cluster + probes))) == expected
    assert len({decision["message"] for decision in expected.values()}) > 5
