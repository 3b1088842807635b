"""Draws pods together or keeps them apart, by the pod's own terms and by those of the pods already placed."""

from collections.abc import Iterable, Iterator
from functools import reduce
from operator import and_
from typing import Annotated, NamedTuple

import numpy as np
from msgspec import Meta

from scheduler.cache.arrays import Ints, Mask, Rows, highest, lowest
from scheduler.cache.change import Change, On
from scheduler.cache.cluster import Cluster
from scheduler.cache.column import MISSING, Column
from scheduler.framework.plugin import MAX_SCORE, SKIP, OrSkip, Plugin, PluginArgs, Rejection
from scheduler.framework.scoring import compact, summed
from scheduler.model.kinds import NAMESPACE, Kind
from scheduler.model.objects import Pod, selects
from scheduler.model.rules import AffinityTerm
from scheduler.model.selectors import EVERYTHING, PodQuery

# The pods that matter to a term: those that the incoming pod's query selects, or those that carry a term selecting it.
Others = PodQuery | AffinityTerm


class Company(NamedTuple):
    """The required affinity terms. As upstream, one pod must meet them all."""

    topology_keys: tuple[str, ...]
    query: PodQuery
    selects_itself: bool


class Terms(NamedTuple):
    company: Company | None = None
    avoids: tuple[tuple[str, PodQuery], ...] = ()
    avoided_by: tuple[tuple[str, AffinityTerm], ...] = ()
    preferences: tuple[tuple[str, Others, int], ...] = ()


_NO_TERMS = Terms()
_AVOIDS = "node(s) didn't match pod anti-affinity rules"
_AVOIDED = "node(s) didn't satisfy existing pods anti-affinity rules"


class InterPodAffinity(Plugin[Terms]):
    class Args(PluginArgs, frozen=True):
        hard_pod_affinity_weight: Annotated[int, Meta(ge=0, le=100)] = 1
        ignore_preferred_terms_of_existing_pods: bool = False

    wakes_on = On.NodeAdd | On.NodeDelete | On.NodeUpdateLabel | On.AssignedPod | On.NamespaceUpdate
    watches = (NAMESPACE,)

    def __init__(self, args: Args, cluster: Cluster) -> None:
        super().__init__(args, cluster)
        self._args = args

    def needs(self, pod: Pod) -> tuple[Kind, ...]:
        terms = (*pod.spec.affinity, *(term for term in self.cluster.counts.terms_by_labels(pod) if term.anti))
        by_labels = any(not term.weight and term.namespace_selector not in (None, EVERYTHING) for term in terms)
        return self.watches if by_labels else ()

    def sign(self, pod: Pod) -> Terms:
        cluster, own = self.cluster, pod.spec.affinity
        theirs = cluster.counts.terms_selecting(pod, cluster.namespace_labels(pod.namespace))
        if not (own or theirs):
            return _NO_TERMS

        required: list[tuple[str, PodQuery]] = []
        avoids: list[tuple[str, PodQuery]] = []
        preferences: list[tuple[str, Others, int]] = []
        for term in own:
            if term.weight:
                preferences.append((term.topology_key, cluster.query(term), self._pull(term)))
            else:
                (avoids if term.anti else required).append((term.topology_key, cluster.query(term)))

        avoided_by = []
        heeds_their_wishes = bool(preferences) or not self._args.ignore_preferred_terms_of_existing_pods
        for term in theirs:
            if term.anti and not term.weight:
                avoided_by.append((term.topology_key, term))
            elif heeds_their_wishes:
                preferences.append((term.topology_key, term, self._pull(term)))

        company = None
        if required:
            query = PodQuery.all_of(query for _, query in required)
            company = Company(tuple(key for key, _ in required), query, selects(query, pod))
        return Terms(company, tuple(avoids), tuple(avoided_by), tuple(preferences))

    def _pull(self, term: AffinityTerm) -> int:
        return -term.weight if term.anti else term.weight or self._args.hard_pod_affinity_weight

    def _nearby(self, weights: Iterable[tuple[str, Others, int]], rows: Rows) -> Ints:
        """For each row, the weights of those pods that share its domain of the topology key."""
        by_column: dict[Column[str], list[tuple[Others, int]]] = {}
        for topology_key, others, weight in weights:
            by_column.setdefault(self.nodes.label(topology_key), []).append((others, weight))
        weighed = self.cluster.counts.weighed
        return summed([column.domain_sums(weighed(each), rows) for column, each in by_column.items()], rows)

    def _near(self, topology_key: str, others: Others, rows: Rows) -> Mask:
        return self._nearby([(topology_key, others, 1)], rows) > 0

    def pre_filter(self, terms: Terms) -> OrSkip:
        return None if terms.company or terms.avoids or terms.avoided_by else SKIP

    def filter(self, terms: Terms, rows: Rows) -> Iterator[Rejection]:
        if terms.company:
            yield Rejection("node(s) didn't match pod affinity rules", ~self._in_company(terms.company)[rows])
        for reason, shunned in ((_AVOIDS, terms.avoids), (_AVOIDED, terms.avoided_by)):
            if shunned:
                yield Rejection(reason, self._nearby(((key, others, 1) for key, others in shunned), rows) > 0, True)

    def _in_company(self, company: Company) -> Mask:
        near = [self._near(key, company.query, self.nodes.all_rows) for key in company.topology_keys]
        if company.selects_itself and not any((each & self.nodes.present).any() for each in near):
            # The first of a group that only wants its own company could otherwise never start.
            near = [self.nodes.label(key).codes != MISSING for key in company.topology_keys]
        return reduce(and_, near)

    def pre_score(self, terms: Terms) -> OrSkip:
        return None if terms.preferences else SKIP

    def score(self, terms: Terms, rows: Rows) -> Ints:
        return self._nearby(terms.preferences, rows)

    def normalize_score(self, scores: Ints) -> Ints:
        least = lowest(scores)
        shares = (scores - least) / (highest(scores) - least or 1)
        shares *= MAX_SCORE
        return compact(shares)

    def minds(self, terms: Terms, other: Pod) -> bool:
        return any(_among(others, other) for _, others in terms.avoids + terms.avoided_by)

    def hint(self, terms: Terms, change: Change) -> bool:
        old, new = change.old_pod, change.new_pod
        if not (old or new):
            return True
        # A companion's departure helps too: with the last one gone, the pod may start a new group anywhere.
        if terms.company and selects(terms.company.query, old) != selects(terms.company.query, new):
            return True
        return any(_among(others, old) and not _among(others, new) for _, others in terms.avoids + terms.avoided_by)

    def advise(self, terms: Terms, rows: Rows) -> str:
        row = rows[0]
        if terms.company and not self._in_company(terms.company)[row]:
            keys = " and ".join(dict.fromkeys(terms.company.topology_keys))
            return f"needs a pod with {str(terms.company.query.selector) or 'any labels'} in the same {keys}"
        for topology_key, others in terms.avoids + terms.avoided_by:
            if self._near(topology_key, others, rows[:1])[0]:
                codes = self.nodes.label(topology_key).codes
                host = np.flatnonzero((codes == codes[row]) & (self.cluster.counts.weighed([(others, 1)]) > 0))[0]
                other = next(pod for pod in self.nodes.pods(host) if _among(others, pod))
                return f"must be in another {topology_key} than {other.key}, which is on {other.node_name}"
        return ""


def _among(others: Others, pod: Pod | None) -> bool:
    return selects(others, pod) if isinstance(others, PodQuery) else pod is not None and others in pod.spec.affinity
