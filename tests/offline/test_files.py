import codecs
import json
import re

import pytest
import yaml

from scheduler.offline import files
from scheduler.testing import node, pod, spread
from tests.support.cli import ROOT, berth, berth_json, save
from tests.support.tables import cases

EXAMPLE = ROOT / "examples/cluster.yaml"
TEXT = EXAMPLE.read_text()
KNATIVE = "{kind: Service, apiVersion: serving.knative.dev/v1, metadata: {name: s}, spec: 1}"
OBJECTS = list(yaml.safe_load_all(TEXT))


def typed_list(kind):
    """As the API server sends one: its items have no kind."""
    items = [{key: value for key, value in each.items() if key != "kind"} for each in OBJECTS if each["kind"] == kind]
    return json.dumps({"kind": f"{kind}List", "items": items})


@cases(
    "content",
    {
        "a YAML list": yaml.safe_dump({"kind": "List", "items": OBJECTS}).encode(),
        "a JSON list": json.dumps({"kind": "List", "items": OBJECTS}, indent=4).encode(),
        "JSON beyond ASCII": json.dumps(
            {"kind": "List", "note": "café", "items": OBJECTS}, ensure_ascii=False
        ).encode(),
        "JSON documents appended": f"{typed_list('Node')}\n{typed_list('Pod')}\n".encode(),
        "JSON documents between dashes": "\n---\n".join(map(json.dumps, OBJECTS)).encode(),
        "a byte-order mark and CRLF": TEXT.replace("\n", "\r\n").encode("utf-8-sig"),
        "UTF-16 from PowerShell": json.dumps(OBJECTS).encode("utf-16"),
        "empty documents": f"---\n# nothing\n---\n{TEXT}\n---\n".encode(),
        "null fields": TEXT.replace("\nspec:\n", "\nspec:\n  affinity:\n  nodeSelector: null\n").encode(),
        "unrelated kinds": f"{TEXT}---\n{KNATIVE}".encode(),
    },
)
def test_any_way_of_saving_gives_the_same_answer(content, tmp_path):
    (tmp_path / "saved.yaml").write_bytes(content)
    assert berth_json("simulate", "-f", tmp_path) == berth_json("simulate", "-f", EXAMPLE)


def stored(manifest, **metadata):
    marks = {"uid": f"uid-{manifest['metadata']['name']}", "creationTimestamp": "2030-01-01T00:00:00Z"}
    return manifest | {"metadata": manifest["metadata"] | marks | metadata}


@cases(
    "odd",
    {
        "as it should be": stored(pod("odd", cpu="3", on="a")),
        "a null": stored(pod("odd", cpu="3", on="a", nodeSelector=None)),
        "no namespace": stored(pod("odd", cpu="3"), namespace=""),
        "another's UID": stored(pod("odd", cpu="3", on="a"), uid="uid-first"),
        "a bad quantity": stored(pod("odd", memory="4GB")),
        "a bad rule": stored(pod("odd", topologySpreadConstraints=[spread({}, maxSkew=0)])),
        "no kind": stored(pod("odd", cpu="3", on="a")) | {"kind": ""},
        "another group's": stored(pod("odd", cpu="3", on="a")) | {"apiVersion": "example.com/v1"},
    },
)
def test_a_stored_pod_reads_alike_in_a_list_and_on_its_own(odd, tmp_path):
    objects = [node("a", cpu="4"), stored(pod("first", cpu="1", on="a")), odd, stored(pod("last", cpu="1"))]
    answers = []
    for text in (json.dumps({"kind": "List", "items": objects}), yaml.safe_dump_all(objects)):
        (tmp_path / "dump").write_text(text)
        result = berth("simulate", "-f", tmp_path / "dump")
        answers.append((result.exit_code, result.stdout, re.sub(r"document \d(, items\[\d])?", "", result.stderr)))
    assert answers[0] == answers[1]
    assert "last" in answers[0][1]


@cases(
    ("start", "end", "error"),
    {
        "whole": (b"", b"]}", ""),
        "with a byte-order mark": (codecs.BOM_UTF8, b"]}", ""),
        "with a second document": (b"", b']}{"kind": "Pod"}', "document 2: metadata.name: is missing"),
        "cut short": (b"", b"", "invalid JSON"),
        "Latin-1": (b"", b'], "note": "caf\xe9"}', "not UTF-8"),
    },
)
def test_a_large_file(start, end, error, tmp_path, monkeypatch):
    monkeypatch.setattr(files, "_LARGE", 1)
    note = "é" * 100_000  # after an odd number of bytes, so that one lies across two pieces
    text = json.dumps({"kind": "List", "about": note, "items": OBJECTS}, ensure_ascii=False).removesuffix("]}")
    (tmp_path / "dump.json").write_bytes(start + text.encode() + end)
    result = berth("simulate", "-f", tmp_path / "dump.json")
    assert result.exit_code == (2 if error else 0)
    assert error in result.stderr
    assert error or result.stdout == berth("simulate", "-f", EXAMPLE).stdout


LAUGHS = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(60))


@cases(
    ("content", "error"),
    {
        "a tab": (b"kind: Pod\n\tspec: {}", "indent with spaces, not tabs"),
        "a no-break space": ("kind:\N{NO-BREAK SPACE}Pod\nspec: {}".encode(), "replace the no-break space"),
        "not a number": (b"kind: Pod\nspec: {priority: .nan}", "line 2, column 18: .nan is not a finite number"),
        "JSON cut short": (b'{"kind": "List",\n"items": [{"kind": "Po', "line 2, column 20: invalid JSON"),
        "a forgotten ---": (b"kind: Pod\nspec: {}\nkind: Node", "line 3, column 1: the key 'kind' is repeated"),
        "Latin-1": ("kind: Pod\n# café".encode("latin-1"), "line 2: not UTF-8"),
        "Latin-1 in JSON": ('{"kind": "Pod",\n"note": "café"}'.encode("latin-1"), "line 2: not UTF-8"),
        "deep YAML": (b"a: " + b"[" * 200, "nested deeper than 100"),
        "deep JSON": (b'{"a":' * 100_000, "nested"),
        "an alias bomb": (LAUGHS.encode(), "aliases add over"),
        "an alias of itself": (b"a: &a [*a]", "nested"),
        "kubectl's table": (b"NAME   READY\nweb    1/1\n", "not a Kubernetes object"),
        "nothing": (b"", "holds no objects"),
    },
)
def test_a_bad_file_is_named_in_one_line(content, error, tmp_path):
    (tmp_path / "bad.yaml").write_bytes(content)
    result = berth("simulate", "-f", tmp_path / "bad.yaml")
    assert result.exit_code == 2
    (line,) = result.stderr.splitlines()
    assert line.startswith(f"berth: {tmp_path / 'bad.yaml'}: ")
    assert error in line


@cases(
    ("bad", "error"),
    {
        "a quantity": (
            pod("bad", memory="4GB"),
            "Pod default/bad: spec.containers[0].resources.requests.memory: '4GB'",
        ),
        "a type": (pod("bad", priority="high"), "Pod default/bad: spec.priority: expected `int`, got `str`"),
        "a vast number": (pod("bad", priority=10**30), "Pod default/bad: spec.priority: expected `int` <= 2147483647"),
        "a vast quantity": (pod("bad", cpu=10**30), "Pod default/bad: spec.containers[0].resources.requests"),
        "a priority class": (
            pod("bad", priorityClassName="x"),
            "Pod default/bad: spec.priorityClassName: no PriorityClass",
        ),
        "a misspelt field": (
            pod("bad", nodeselector={}),
            'spec.nodeselector: unknown key; did you mean "nodeSelector"?',
        ),
        "an unquoted label": (pod("bad", nodeSelector={"ssd": True}), "spec.nodeSelector.ssd: must be text"),
        "an operator": (pod("bad", tolerations=[{"operator": "exists"}]), 'did you mean "Exists"?'),
        "a node": (node("bad", cpu="lots"), "Node bad: status.allocatable.cpu: 'lots'"),
        "a kind": (pod("bad") | {"kind": "pod"}, "items[1]: kind: unknown kind 'pod'; did you mean \"Pod\"?"),
        "a list's kind": ({"kind": "list", "items": [pod("lost")]}, "items[1]: kind: 'list' has items"),
        "no name": ({"kind": "Pod", "spec": {}}, "items[1]: metadata.name: is missing"),
    },
)
def test_a_bad_object_is_named_and_does_not_stop_the_rest(bad, error, tmp_path):
    result = berth("simulate", "-o", "json", "-f", save(tmp_path / "c.json", [node("a"), bad, pod("good")]))

    assert result.exit_code == 2
    assert error in result.stderr
    assert [each["name"] for each in json.loads(result.stdout)["pods"] if each["node"]] == ["good"]


def test_a_missing_file():
    result = berth("simulate", "-f", "absent.yaml")
    assert (result.exit_code, result.stderr) == (2, "berth: absent.yaml: No such file or directory; check the path\n")


@pytest.mark.parametrize(
    "fields",
    [
        {"containers": [{"name": "c", "resources": {"limits": {"cpu": 3}}}]},
        {"hostNetwork": True, "containers": [{"name": "c", "ports": [{"containerPort": 80}]}]},
    ],
    ids=["limits become requests", "the host's network holds ports"],
)
def test_hand_written_pods_get_the_api_servers_defaults(fields, tmp_path):
    urgent = {"kind": "PriorityClass", "metadata": {"name": "urgent"}, "value": 5}
    cluster = [node("a"), pod("first", **fields), pod("second", priorityClassName="urgent", **fields), urgent]
    result = berth_json("simulate", "-f", save(tmp_path / "c.json", cluster))
    assert [each["node"] for each in result["pods"]] == [None, "a"]
