import pytest
from msgspec import DecodeError, Raw, json

from scheduler.model import nesting
from scheduler.model.documents import one_object
from scheduler.model.errors import InputError
from scheduler.model.kinds import DEVICE_CLASS
from scheduler.model.parse_devices import parse_claim_spec
from tests.support.tables import cases


@cases(
    ("text", "value"),
    {
        "base 60": ("22:22", "22:22"),
        "base 60 with a fraction": ("1:30.5", "1:30.5"),
        "a time": ("2026-01-01 10:00:00.000", "2026-01-01 10:00:00.000"),
        "no such date": ("2026-13-45", "2026-13-45"),
        "an equals sign": ("[=, <<]", ["=", "<<"]),
        "octal": ("0644", 420),
        "a merge": ("{<<: {b: 1}, c: yes}", {"b": 1, "c": True}),
    },
)
def test_yaml_is_read_as_kubectl_reads_it(text, value):
    assert one_object(f"a: {text}".encode(), "object") == {"a": value}


@pytest.mark.parametrize("text", ["!!bool maybe", "!!int ''", "!!float ''"])
def test_a_value_that_belies_its_tag_is_refused(text):
    with pytest.raises(InputError, match=r"line 1, column 4: '.*' is not a valid"):
        one_object(f"a: {text}".encode(), "object")


def nested(levels, inside=b""):
    return b"[" * levels + inside + b"]" * levels


def test_only_the_depths_are_cut_off():
    text = b'{"before":"[{\\"\\\\","deep":%b,"after":[1]}' % nested(100_000, b'"]"')
    assert nesting.decode(text, dict) == {"before": '[{"\\', "deep": json.decode(nested(99, nesting.CUT)), "after": [1]}


def test_what_passes_can_be_read_further_down_the_stack():
    def read(raw, frames):
        return read(raw, frames - 1) if frames else json.decode(raw)

    for levels in range(800, 1100):
        assert read(nesting.decode(nested(levels), Raw), 30)


@pytest.mark.parametrize("text", [b"", b"1,2", b"1],[2", b"[" * 20_000], ids=len)
def test_malformed_json_stays_malformed(text):
    with pytest.raises(DecodeError):
        nesting.decode(text, Raw)


def test_a_claim_whose_parameters_were_cut_is_not_allocated():
    text = b'{"devices":{"config":[{"opaque":{"parameters":%b}}]}}' % nested(100_000)
    assert parse_claim_spec(bytes(nesting.decode(text, Raw))).fault == "spec.devices.config: is nested too deeply"


def test_a_class_whose_parameters_were_cut_is_refused():
    text = b'{"metadata":{"name":"gpu"},"spec":{"config":[{"opaque":{"parameters":%b}}]}}' % nested(100_000)
    with pytest.raises(InputError, match=r"spec\.config: is nested too deeply"):
        DEVICE_CLASS.read(nesting.decode(text, Raw))
