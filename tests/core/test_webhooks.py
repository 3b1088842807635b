"""The cluster moves while webhooks think."""

from scheduler.config.published import published
from scheduler.config.schema import PluginConfig, ProfileConfig
from scheduler.core.actions import Consult, Evict
from scheduler.framework.remotes import Verdict
from scheduler.testing import node, parse, pod
from tests.support.cli import enabling
from tests.support.core import core_with, see
from tests.support.tables import cases


def core_calling(stages, *manifests):
    spec = {"payloadVersions": ["v1alpha1"], "urlPrefix": "http://w"} | {f"{stage}Path": stage for stage in stages}
    return core_with(*manifests, profiles=enabling("Webhook/w", **spec)["profiles"])


def question(core, now=0):
    (asked,) = (action for action in core.decide(now) if isinstance(action, Consult))
    return asked


def agree(core, asked):
    veto = {each.node_name: ([victim.uid for victim in each.victims], 0) for each in asked.candidates}
    core.consulted(asked, veto or Verdict(asked.node_names, {}, {}))


def test_a_victim_is_spared_if_another_pod_leaves_during_the_vetting():
    low = [pod(name, cpu="1", on="a") for name in ("x", "y")]
    peers = [pod(name, cpu="1", on="a", priority=9) for name in ("stays", "leaves")]
    core = core_calling(["filter"], node("a"), *low, *peers, pod("p", cpu="2", priority=9))
    agree(core, question(core))
    core.gone(parse(peers[1]), 0)
    agree(core, question(core))
    (eviction,) = (action for action in core.decide(0) if isinstance(action, Evict))
    assert len(eviction.victims) == 1


def test_a_pod_preempts_if_its_selected_node_fills_during_the_call():
    core = core_calling(["select"], node("a"), pod("p", cpu="4", priority=9))
    agree(core, question(core))
    see(core, pod("intruder", cpu="4", on="a"))
    assert [each.node_name for each in question(core).candidates] == ["a"]


def test_a_node_that_came_during_the_filter_is_offered_after_a_veto():
    core = core_calling(["filter", "select"], node("a"), pod("p"))
    agree(core, question(core))
    see(core, node("b"))
    core.consulted(question(core), Verdict([], {"Webhook/w": {"a": "no"}}, {}))
    assert question(core).node_names == ["a", "b"]


@cases(
    "args",
    {
        "a key": {"tlsConfig": {"keyData": "hunter"}},
        "below a key": {"credentials": {"user": ["hunter"]}},
        "within a key": {"secretKey": "hunter"},
        "a login": {"url": "https://me:hunter@host"},
        "a query": {"url": "https://host/x?code=hunter"},
    },
)
def test_secrets_are_not_published(args):
    text = published([ProfileConfig(plugin_config=(PluginConfig("Rule", args | {"label": "team"}),))])
    assert ("hunter" in text, "team" in text) == (False, True)
