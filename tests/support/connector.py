import pytest
from mysql.connector import HAVE_CEXT

_in_c = pytest.mark.skipif(not HAVE_CEXT, reason="Connector/Python has no C extension for this Python")
in_c_and_pure = pytest.mark.parametrize(
    "pure", [pytest.param(False, id="c", marks=_in_c), pytest.param(True, id="pure")]
)
