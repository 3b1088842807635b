from msgspec import Raw

from scheduler.testing import node, pod
from tests.support.live import bound_node, scheduler


def test_a_pod_that_nests_deeper_than_python_recurses_stops_neither_a_list_nor_a_watch(plane):
    fields = Raw(b'{"f:a":' * 1500 + b"{}" + b"}" * 1500)
    entry = {"manager": "m", "operation": "Update", "apiVersion": "v1", "fieldsType": "FieldsV1", "fieldsV1": fields}
    listed, watched = pod("listed", cpu="1"), pod("watched", cpu="1")
    for each in (listed, watched):
        each["metadata"]["managedFields"] = [entry]
    plane.create([node("a"), listed])
    with scheduler(plane):
        plane.create([watched, pod("plain")])
        assert [bound_node(plane, name) for name in ("listed", "watched", "plain")] == ["a"] * 3
