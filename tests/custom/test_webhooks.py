"""The protocol, through `explain` and `simulate`, against a real server over HTTP and over mutual TLS."""

import base64
import threading
from contextlib import contextmanager

import pytest

from scheduler.testing import node, pod
from tests.support.cli import berth, berth_json, configuration, enabling, save
from tests.support.core import expression, required
from tests.support.extender import extender, mutual_tls, name_in, per_node, selecting
from tests.support.tables import cases

ABC = [node("a"), node("b"), node("c")]
YES = {"selected": True}


@pytest.fixture(params=["http", "tls"])
def webhook(request, tmp_path):
    tls, files = mutual_tls(tmp_path) if request.param == "tls" else (None, {})
    comment = "# Főtanúsítvány\n".encode()  # as in real bundles
    material = {f"{part}Data": base64.b64encode(comment + file.read_bytes()).decode() for part, file in files.items()}

    @contextmanager
    def serving(**stages):
        with extender(tls, **stages) as server:
            server.spec["tlsConfig"] = material | {"serverName": "localhost"}
            yield server

    return serving


@pytest.fixture
def ask(tmp_path):
    def run(command, server, *manifests, config=None, **spec):
        config = save(tmp_path / "config.json", config or enabling("Webhook/w", **server.spec | spec))
        files = "-f", save(tmp_path / "cluster.json", list(manifests)), "--config", config
        if command == "simulate":
            return berth_json(command, *files)["pods"][-1]
        return berth_json(command, "p", *files)[0]

    return run


def points(answer):
    return [each["scores"].get("Webhook/w") for each in answer["nodes"]]


def test_kubeadmirals_example(webhook, ask):
    def without_the_lowest(request):
        lowest = min(request["clusterScores"], key=lambda each: each["score"])
        return {"selectedClusterNames": [name_in(each) for each in request["clusterScores"] if each is not lowest]}

    cluster = node("node-1"), node("node-22"), node("node-333"), pod("p")
    with webhook(
        filter=lambda request: {"selected": "1" not in name_in(request)},
        score=lambda request: {"score": len(name_in(request))},
        select=without_the_lowest,
    ) as server:
        answer = ask("explain", server, *cluster)
        assert ask("simulate", server, *cluster)["node"] == "node-333"
    assert points(answer) == [None, 87, 100]
    assert answer["nodes"][0]["reasons"] == ["node(s) were filtered by webhookPlugin(w)"]
    assert {(each["User-Agent"], each["Accept"], each["Content-Type"]) for each in server.headers} == {
        ("kubeadmiral-scheduler", "application/json", "application/json")
    }


@cases(
    ("raw", "scaled"),
    {
        "shares of the highest": ([5, 10, 20], [25, 50, 100]),
        "zeros": ([0, 0], [0, 0]),
        "truncated toward zero": ([-1, 3], [-33, 100]),
        "unchanged if none is positive": ([-5, -2], [-5, -2]),
        "64 bits": ([2**63 - 1, 2**62], [100, 50]),
    },
)
def test_scores(webhook, ask, raw, scaled):
    with webhook(score=per_node(**{name: {"Score": score} for name, score in zip("abc", raw, strict=False)})) as server:
        assert points(ask("explain", server, *ABC[: len(raw)], pod("p"))) == scaled


def test_a_failed_filter_call_rejects_that_node_alone(webhook, ask):
    with webhook(filter=per_node(a=500, b={}, c={"Selected": True})) as server:
        assert ask("simulate", server, *ABC, pod("p"))["node"] == "c"
        assert [each["reasons"] for each in ask("explain", server, *ABC, pod("p"))["nodes"]] == [
            ["Webhook/w failed to filter: it answered 500"],
            ["node(s) were filtered by webhookPlugin(w)"],
            [],
        ]


@cases(
    ("reply", "problem"),
    {
        "an error": ({"score": 9, "error": "x"}, "x"),
        "a fraction": ({"score": 1.5}, "its reply is malformed"),
        "a float": ({"score": 7.0}, "its reply is malformed"),
        "beyond 64 bits": ({"score": 2**63}, "its reply is malformed"),
        "an empty body": (b"", "its reply is malformed"),
        "201": (201, "it answered 201"),
        "slow": (lambda _: threading.Event().wait(2), "it did not answer within 0.3 s"),
    },
)
def test_a_failed_score_call_fails_the_attempt(webhook, ask, reply, problem):
    with webhook(score=reply) as server:
        outcome = ask("simulate", server, *ABC, pod("p"), httpTimeout="300ms" if callable(reply) else "1m")
    assert outcome["node"] is None
    assert outcome["message"].startswith(f"Webhook/w failed to score: {problem}")


@cases(
    ("selected", "chosen", "message"),
    {
        "the best of those named": (["c", "b"], "b", ""),
        "forced": (["c"], "c", ""),
        "none": ([], None, "0/3 nodes are available: 3 node(s) were not selected by webhookPlugin(w)."),
        "a stranger": (["z"], None, "Webhook/w failed to select: it selected the node 'z', which it was not offered"),
    },
)
def test_select(webhook, ask, selected, chosen, message):
    scores = per_node(a={"score": 90}, b={"score": 50}, c={"score": 10})
    with webhook(score=scores, select=selecting(*selected)) as server:
        outcome = ask("simulate", server, *ABC[::-1], pod("low", on="a", priority=-1), pod("p"))
    assert (outcome["node"], outcome["message"], outcome.get("victims")) == (chosen, message, None)
    assert [name_in(each) for each in server.calls[-1][1]["clusterScores"]] == ["a", "b", "c"]


def test_what_is_sent(webhook, ask):
    ready = {"type": "Ready", "status": "True", "reason": "KubeletReady", "lastTransitionTime": "2030-01-01T00:00:00Z"}
    host = node("a", memory="8Gi", labels={"disk": "ssd"}, taints=["spot:PreferNoSchedule"], unschedulable=True)
    host["status"]["conditions"] = [ready]
    term, tolerations = expression("disk", "In", "ssd", "nvme"), [{"operator": "Exists", "tolerationSeconds": 0}]
    rules = {"nodeSelector": {"disk": "ssd"}, "affinity": required("nodeAffinity", term), "tolerations": tolerations}
    earlier = pod("bound", cpu="1", memory="1536Mi", on="a"), pod("assumed", cpu="500m", tolerations=tolerations)

    with webhook(filter=YES) as server:
        ask("simulate", server, host, *earlier, pod("p", labels={"app": "web"}, memory="1Gi", **rules))

    request = server.calls[-1][1]
    assert request["schedulingUnit"] == {
        "apiVersion": "v1",
        "kind": "Pod",
        "resource": "pods",
        "namespace": "default",
        "name": "p",
        "labels": {"app": "web"},
        "schedulingMode": "Duplicate",
        "desiredReplicas": 1,
        "maxClusters": 1,
        "currentClusters": [],
        "resourceRequest": {"cpu": "0", "memory": "1Gi", "ephemeral-storage": "0"},
        "clusterSelector": {"disk": "ssd"},
        "clusterAffinity": [term],
        "tolerations": tolerations,
    }
    assert request["cluster"]["spec"]["taints"] == [
        {"key": "spot", "effect": "PreferNoSchedule"},
        {"key": "node.kubernetes.io/unschedulable", "effect": "NoSchedule"},
    ]
    assert request["cluster"]["status"]["conditions"][1] == ready | {"message": "", "lastProbeTime": None}
    assert request["cluster"]["status"]["resources"] == {
        "schedulableNodes": 0,
        "allocatable": {"cpu": "4", "memory": "8Gi", "pods": "110"},
        "available": {"cpu": "2500m", "memory": "6656Mi", "pods": "108"},
    }


def test_calls_are_concurrent_and_bounded_over_kept_connections(webhook, ask):
    together = threading.Barrier(16, timeout=20)
    with webhook(filter=lambda _: together.wait() * 0 or YES) as server:
        assert ask("simulate", server, *(node(f"n{n}") for n in range(64)), pod("p"), httpTimeout="1m")["node"]
    assert (len(server.calls), len(server.connections)) == (64, 16)


def test_a_silent_server_is_not_asked_about_every_node(ask):
    with extender(filter=lambda _: threading.Event().wait(2)) as server:
        outcome = ask("simulate", server, *(node(f"n{n}") for n in range(200)), pod("p"), httpTimeout="200ms")
    assert "200 Webhook/w failed to filter: it did not answer" in outcome["message"]
    assert len(server.calls) < 32


def test_a_server_that_is_not_trusted_is_not_used(ask, tmp_path):
    with extender(mutual_tls(tmp_path)[0], filter=YES) as server:
        assert "certificate verify failed" in ask("simulate", server, node("a"), pod("p"))["message"]


def has_room(request):
    return {
        "selected": request["cluster"]["status"]["resources"]["available"]["cpu"] == "4" and name_in(request) != "a"
    }


@cases(
    ("stages", "victims"),
    {
        "the node as it would be": ({"filter": has_room}, ["default/on-b"]),
        "select has its say": ({"select": selecting("c", only_if_offered=True)}, ["default/on-c"]),
        "every node refused": ({"filter": {}}, None),
        "a failure": ({"filter": per_node(a=500, b=YES, c=YES)}, None),
    },
)
def test_nobody_is_evicted_unless_webhooks_accept_the_node_without_them(ask, stages, victims):
    running = [pod(f"on-{name}", cpu="4", on=name, priority=n) for n, name in enumerate("abc")]
    cluster = *ABC, *running, pod("p", cpu="4", priority=9)
    with extender(**stages) as server:
        outcome, explained = ask("simulate", server, *cluster), ask("explain", server, *cluster)
    assert outcome.get("victims") == explained.get("preemption", {}).get("victims") == victims
    assert bool(outcome["node"]) == bool(victims)


def test_preemption_goes_on_to_other_nodes_when_a_webhook_refuses_the_best(ask):
    names = [f"n{n:03}" for n in range(130)]
    running = [pod(f"on-{name}", cpu="4", on=name, priority=n) for n, name in enumerate(names)]
    with extender(filter=lambda request: {"selected": name_in(request) == "n125"}) as server:
        assert ask("simulate", server, *map(node, names), *running, pod("p", cpu="4", priority=999))["node"] == "n125"


def test_a_failed_call_on_a_node_with_room_evicts_nobody_elsewhere(ask):
    with extender(filter=per_node(a=500, b=YES)) as server:
        outcome = ask("simulate", server, *ABC[:2], pod("low", cpu="4", on="b"), pod("p", cpu="4", priority=9))
    assert (outcome["node"], outcome.get("victims")) == (None, None)


def test_selectors_form_a_chain_and_a_stage_can_be_disabled(ask):
    with extender(select=selecting("b", "c")) as first, extender(filter={}, select=selecting("c")) as second:
        args = [{"name": "Webhook/1", "args": first.spec}, {"name": "Webhook/2", "args": second.spec}]
        plugins = {"multiPoint": {"enabled": [{"name": each["name"]} for each in args]}}
        plugins["filter"] = {"disabled": [{"name": "Webhook/2"}]}
        config = configuration({"plugins": plugins, "pluginConfig": args})
        assert ask("simulate", None, *ABC, pod("p"), config=config)["node"] == "c"
    assert [name_in(each) for each in second.calls[0][1]["clusterScores"]] == ["b", "c"]


def test_a_query_in_the_prefix_stays_a_query(ask):
    with extender(filter=YES) as server:
        server.verbs["filter?code=k"] = YES
        assert ask("simulate", server, node("a"), pod("p"), urlPrefix=f"{server.url}/api/?code=k", filterPath="/filter")
    assert server.calls[0][0] == "/api/filter?code=k"


def test_an_object_among_the_files_is_the_spec(ask):
    with extender(filter=per_node(a={}, b=YES, c={})) as server:
        spec = {"kind": "SchedulerPluginWebhookConfiguration", "metadata": {"name": "w"}, "spec": server.spec}
        assert ask("simulate", None, *ABC, spec, pod("p"), config=enabling("Webhook/w"))["node"] == "b"
        at_score = ask("simulate", None, *ABC, spec, pod("p"), config=enabling("Webhook/w", point="score"))
    assert "is enabled at score, but its SchedulerPluginWebhookConfiguration has no scorePath" in at_score["message"]
    assert "there is no valid" in ask("simulate", None, *ABC, pod("p"), config=enabling("Webhook/w"))["message"]


@cases(
    ("point", "spec", "error"),
    {
        "an unknown version": (
            "multiPoint",
            {"payloadVersions": ["v2"]},
            "args.payloadVersions: must include v1alpha1",
        ),
        "a stage without its path": ("select", {}, "plugins.select.enabled[0].name: Webhook/w has no selectPath"),
        "no stage": ("multiPoint", {"filterPath": ""}, "give at least one of"),
        "no scheme": ("multiPoint", {"urlPrefix": "host:80"}, "args.urlPrefix: must be an http"),
        "a bare timeout": ("multiPoint", {"httpTimeout": 5}, "args.httpTimeout: 5"),
        "a misspelling": ("multiPoint", {"scorepath": "s"}, 'did you mean "scorePath"'),
        "a point that webhooks lack": ("permit", {}, "is not a permit plugin"),
    },
)
def test_a_bad_spec_is_refused(tmp_path, point, spec, error):
    good = {"payloadVersions": ["v1alpha1"], "urlPrefix": "http://127.0.0.1:1", "filterPath": "f"}
    result = berth("config", "check", save(tmp_path / "c.json", enabling("Webhook/w", point=point, **good | spec)))
    assert (result.exit_code, error in result.stderr) == (2, True), result.stderr
