"""Answers the core's questions by calling webhooks and extenders, for the live scheduler and the offline commands."""

import asyncio

from scheduler.cache.cluster import Cluster
from scheduler.core.actions import Consult
from scheduler.framework.remotes import Extender, Verdict, Veto
from scheduler.remote.extenders import Extenders
from scheduler.remote.transport import Transport
from scheduler.remote.webhooks import Webhooks, not_selected


class Consultant:
    def __init__(self, cluster: Cluster, transport: Transport, extenders: Extenders | None = None) -> None:
        self._cluster = cluster
        self._transport = transport
        self._extenders = extenders

    async def answer(self, question: Consult) -> Verdict | Veto:
        """Raises `RemoteError`, which names the server, for a failure that ends the attempt."""
        if question.candidates:
            return await self._vet(question)
        webhooks = Webhooks(self._transport, self._cluster.nodes, question.pod)
        if question.hooks.select:
            return await _select(webhooks, question, question.node_names)
        names, reasons = await _filter(webhooks, question, question.node_names)
        points: dict[str, dict[str, int]] = {}
        if self._extenders and question.extenders and names:
            names, reasons[Extender.__name__], points[Extender.__name__] = await self._extenders.judge(
                question.pod, question.extenders, names
            )
        scorers = question.hooks.score if len(names) > 1 else ()
        scores = await asyncio.gather(*(webhooks.score(hook, names) for hook in scorers), return_exceptions=True)
        for hook, by_node in zip(scorers, scores, strict=True):
            if isinstance(by_node, BaseException):
                raise by_node
            points[hook.name] = by_node
            reasons.setdefault(hook.name, {})
        return Verdict(names, reasons, points, webhooks.failure is not None)

    async def _vet(self, question: Consult) -> Veto:
        """Webhooks are asked what they will be asked once the victims are gone, so that none goes in vain."""
        candidates, pods = question.candidates, self._cluster.pods
        veto = {each.node_name: ([victim.uid for victim in each.victims], each.violations) for each in candidates}
        if self._extenders and question.extenders:
            veto = await self._extenders.vet(question.pod, question.extenders, candidates, veto)
        leaving = {name: [pods[uid] for uid in uids if uid in pods] for name, (uids, _) in veto.items()}
        webhooks = Webhooks(self._transport, self._cluster.nodes, question.pod, leaving)
        names, _ = await _filter(webhooks, question, list(veto))
        if webhooks.failure:  # the node that it failed on may need fewer victims
            raise webhooks.failure
        if not question.hooks.select:
            return {name: veto[name] for name in names}
        for name in names:
            if (await _select(webhooks, question._replace(totals={name: 0}), [name])).kept:
                return {name: veto[name]}
        return {}


async def _filter(
    webhooks: Webhooks, question: Consult, names: list[str]
) -> tuple[list[str], dict[str, dict[str, str]]]:
    reasons = {}
    for hook in question.hooks.filter:
        rejected = reasons[hook.name] = await webhooks.filter(hook, names)
        names = [name for name in names if name not in rejected]
    return names, reasons


async def _select(webhooks: Webhooks, question: Consult, names: list[str]) -> Verdict:
    reasons = {}
    for hook in question.hooks.select:
        if names:
            offered, names = names, await webhooks.select(hook, names, question.totals)
            reasons[hook.name] = dict.fromkeys(set(offered).difference(names), not_selected(hook))
    return Verdict(names, reasons, {})
