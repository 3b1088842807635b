import pytest

from scheduler.cache import arrays, change_log
from scheduler.testing import parse
from tests.support.world import World


@pytest.mark.parametrize("seed", range(40))
def test_random_events(seed, monkeypatch):
    if seed % 2:  # so that every cache overflows
        monkeypatch.setattr(change_log, "_KEPT", 4)
        monkeypatch.setattr(arrays, "_FEWEST_ARRAYS", 3)
        monkeypatch.setattr(arrays, "_MOST_ARRAYS", 3)
    world = World(seed)
    world.live()

    for manifest in world.objects.values():
        world.core.gone(parse(manifest), world.now)
    assert world.core.cluster.nodes.row_of == world.core.queue.entries == world.core.placements == {}
