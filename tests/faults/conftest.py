import pytest

from tests.faults.runs import Home, spec_file


@pytest.fixture(scope="package")
def undisturbed(home, tmp_path_factory):
    """What the spec gives when nothing goes wrong."""
    shared = Home(home)
    shared.run(spec_file(tmp_path_factory.mktemp("spec"), "undisturbed"))
    return shared.numbers("undisturbed")
