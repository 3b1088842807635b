import math

import pytest
from hypothesis import given
from hypothesis import strategies as st
from kubernetes.utils import parse_quantity

from scheduler.model.errors import FieldError
from scheduler.model.quantity import INT64_MAX, format_amount, parse_milli, to_amount
from scheduler.testing import node

SUFFIXES = ["", "n", "u", "m", "k", "M", "G", "T", "Ki", "Mi", "Gi", "Ti", "e3", "E-2"]


@given(st.from_regex(r"[0-9]{1,6}(\.[0-9]{1,4})?", fullmatch=True), st.sampled_from(SUFFIXES))
def test_agrees_with_the_kubernetes_client(number, suffix):
    assert parse_milli(number + suffix) == math.ceil(parse_quantity(number + suffix) * 1000)


def test_agrees_with_the_api_server(plane):
    texts = ["0.1", "1.5Gi", "100u", ".5", "5.", "+2", "1e3", "12E-1", "1E", "129M", "0.0001Ki"]
    manifest = node("a")
    manifest["status"] = {"capacity": {f"kubernetes.io/r{index}": text for index, text in enumerate(texts)}}

    canonical = plane.request("POST", "/api/v1/nodes?dryRun=All", manifest)["status"]["capacity"]

    assert [parse_milli(canonical[f"kubernetes.io/r{index}"]) for index in range(len(texts))] == [
        parse_milli(text) for text in texts
    ]


@pytest.mark.parametrize("text", ["", "1K", "4GB", "1 Gi", "-1", "1_000", "Mi", "1e", "1e99999", "٣", "nan", "1,5"])
def test_refuses(text):
    with pytest.raises(FieldError, match="is not a quantity"):
        parse_milli(text)


def test_amounts_round_up_and_stay_within_64_bits():
    assert to_amount("cpu", parse_milli("100u")) == 1
    assert to_amount("memory", parse_milli("1500m")) == 2
    assert to_amount("cpu", parse_milli("7Ei")) == INT64_MAX


def test_formats_for_people():
    assert [format_amount("cpu", milli) for milli in (2600, 10_000, 0)] == ["2.6", "10", "0"]
    assert [format_amount("memory", size) for size in (3 * 2**29, 100 * 2**20, 5)] == ["1.5Gi", "100Mi", "5"]
