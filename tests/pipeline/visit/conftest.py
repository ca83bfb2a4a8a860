import pytest

from tests.cli.conftest import run  # noqa: F401
from tests.stacks import saved, stack


@pytest.fixture
def anat(tmp_path):
    """A T2 and a FLAIR in different planes, in a folder that names a patient."""
    images = {"sub-01_T2w": stack("t2"), "sub-01_FLAIR": stack("flair", 1)}
    return saved(tmp_path / "Jo Smith/sub-01/anat", **images)
