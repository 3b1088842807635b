import pytest

from tests.support.sandbox import sandbox


@pytest.fixture(scope="package")
def shared_sandbox(tmp_path_factory):
    with sandbox(tmp_path_factory.mktemp("sandbox"), "--nodes=0", "--allow-origin=http://localhost:3000") as started:
        yield started


@pytest.fixture
def box(shared_sandbox):
    """An empty sandbox."""
    yield shared_sandbox
    assert shared_sandbox.call("PUT", "/api/v1/reset") == (202, None)
