import pytest
import yaml

from scheduler.sandbox.control_plane import control_plane
from scheduler.testing.neon import crd
from tests.support.cli import ROOT
from tests.support.live import install_crds, wipe
from tests.support.neon import KINDS, MIGRATIONS, VMS

NEONS_OWN = ROOT.parent / "shared/data/neonvm"


@pytest.fixture(scope="package", params=["minimal CRDs", "Neon's CRDs"])
def neon_plane(request):
    crds = list(map(crd, KINDS))
    if request.param == "Neon's CRDs":
        crds = [yaml.load(file.read_bytes(), yaml.CSafeLoader) for file in NEONS_OWN.glob("*.yaml")]
        if not crds:
            pytest.skip("NeonVM's CRDs are not in ../shared/data/neonvm")
    with control_plane() as plane:
        install_crds(plane, crds)
        yield plane


@pytest.fixture
def plane(neon_plane):
    yield neon_plane
    wipe(neon_plane)
    for path in (VMS, MIGRATIONS):
        neon_plane.request("DELETE", path)
