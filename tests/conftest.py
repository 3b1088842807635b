import os

import pytest
from hypothesis import settings

from scheduler.sandbox.control_plane import control_plane
from tests.support.live import wipe
from tests.support.proxy import proxy_to

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

# No test may find the user's own cluster.
os.environ["KUBECONFIG"] = "/nonexistent/kubeconfig"


@pytest.fixture(scope="session")
def shared_plane():
    with control_plane() as plane:
        yield plane


@pytest.fixture
def plane(shared_plane):
    """A real API server with no nodes or pods."""
    yield shared_plane
    wipe(shared_plane)


@pytest.fixture
def proxy(plane):
    with proxy_to(plane) as started:
        yield started
