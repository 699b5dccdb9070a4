import pytest

from unbraid.core.arguments import naming_flags


@pytest.fixture(autouse=True)
def as_in_a_command():
    """The readers' options are flags. tests/core/test_arguments.py has their wording in Python."""
    with naming_flags():
        yield
