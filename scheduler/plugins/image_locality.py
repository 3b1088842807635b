"""Prefers nodes that already have the pod's images."""

from typing import NamedTuple

import numpy as np

from scheduler.cache.arrays import Ints, Rows
from scheduler.framework.plugin import MAX_SCORE, Plugin, Reads
from scheduler.model.objects import Pod

# Upstream's range of image sizes: less than the first is not worth a point, and the second earns a container's all.
_LEAST_BYTES = 23 * 2**20
_MOST_BYTES = 1000 * 2**20


class Images(NamedTuple):
    containers: int
    worth: tuple[tuple[str, int], ...]  # of the images that some node has


class ImageLocality(Plugin[Images]):
    reads = Reads.NODE

    def sign(self, pod: Pod) -> Images:
        # An image counts by the share of nodes that have it, or else its few holders would draw every replica.
        worth = tuple(
            (name, int(image.size_bytes * (len(image.rows) / self.nodes.count)))
            for name in pod.spec.images
            if (image := self.nodes.images.get(name))
        )
        return Images(len(pod.spec.images) or 1, worth)

    def score(self, images: Images, rows: Rows) -> Ints:
        most = _MOST_BYTES * images.containers
        present = np.zeros(len(self.nodes.all_rows), np.int64)
        for name, worth in images.worth:
            present[list(self.nodes.images[name].rows)] += min(max(worth, 0), most)
        counted: Ints = present[rows].clip(_LEAST_BYTES, most) - _LEAST_BYTES
        return MAX_SCORE * counted // (most - _LEAST_BYTES)
