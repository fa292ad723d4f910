import pytest

from tests.sweeps.support import Tally


@pytest.fixture
def tally(tmp_path_factory):
    return Tally(tmp_path_factory.mktemp("tally") / "notes")


@pytest.fixture
def out(tmp_path):
    return tmp_path / "sweep.nc"


@pytest.fixture(params=["in process", "on the pool"])
def anywhere(request):
    return request.getfixturevalue("pool") if request.param == "on the pool" else None
