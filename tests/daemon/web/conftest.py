"""Fixtures that the tests of the pages share."""

import pytest

from tests.support.desk import served_desk


@pytest.fixture
def desk(tmp_path):
    with served_desk(tmp_path) as own:
        yield own
