"""Reasons that were given node by node, as a few rejections."""

from collections.abc import Sequence
from heapq import nsmallest

import numpy as np

from scheduler.cache.arrays import Ints
from scheduler.framework.plugin import Rejection

_MOST_REASONS = 20  # of one judge in one message; it may word a different one for each node
PASSED = ("", False)


def by_reason(codes: Ints, reasons: Sequence[tuple[str, bool]], judge: str) -> list[Rejection]:
    """`codes` index `reasons`, each with whether eviction might help. The first is PASSED."""
    if len(reasons) == 2:  # as is usual, and then nothing need be counted
        return [Rejection(reasons[1][0], codes > 0, reasons[1][1])]
    counts = np.bincount(codes)
    given = (counts[1:].nonzero()[0] + 1).tolist()
    common = nsmallest(_MOST_REASONS, given, key=lambda code: (-counts[code], reasons[code]))
    rejections = [Rejection(reasons[code][0], codes == code, reasons[code][1]) for code in common]
    if rare := list(set(given).difference(common)):
        helps = any(reasons[code][1] for code in rare)
        rejections.append(Rejection(f"node(s) were rejected by {judge} for other reasons", np.isin(codes, rare), helps))
    return rejections
