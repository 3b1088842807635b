"""Reasons that were given node by node, as a few rejections."""

from collections.abc import Sequence
from heapq import nsmallest

import numpy as np

from scheduler.cache.arrays import Ints
from scheduler.framework.plugin import Rejection

_MOST_REASONS = 20  # of one judge in one message; it may word a different one for each node


def by_reason(codes: Ints, texts: Sequence[str], judge: str, eviction_helps: bool = False) -> list[Rejection]:
    """`codes` index `texts`, and 0 is a node that passed."""
    counts = np.bincount(codes)
    given = (counts[1:].nonzero()[0] + 1).tolist()
    common = nsmallest(_MOST_REASONS, given, key=lambda code: (-counts[code], texts[code]))
    rejections = [Rejection(texts[code], codes == code, eviction_helps) for code in common]
    if len(given) > len(common):
        others = ~np.isin(codes, [0, *common])
        rejections.append(Rejection(f"node(s) were rejected by {judge} for other reasons", others, eviction_helps))
    return rejections
