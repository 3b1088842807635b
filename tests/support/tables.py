import pytest


def cases(names, table):
    """Runs a test once per row of a table whose keys say what the row shows."""
    return pytest.mark.parametrize(names, table.values(), ids=table.keys())
