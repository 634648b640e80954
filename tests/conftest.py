import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def data_dir():
    """The folder of published data sets."""
    if not os.environ.get("NEARKIN_DATA"):
        pytest.skip("NEARKIN_DATA is not set")
    return Path(os.environ["NEARKIN_DATA"])
