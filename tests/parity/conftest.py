from contextlib import suppress

import pytest

from scheduler.model.calls import ApiError
from scheduler.testing import namespace
from tests.support.random_cluster import NAMESPACES


@pytest.fixture
def namespaces(plane):
    manifests = [namespace(name, labels) for name, labels in NAMESPACES.items()]
    for manifest in manifests:
        with suppress(ApiError):  # it exists
            plane.create([manifest])
    return manifests
