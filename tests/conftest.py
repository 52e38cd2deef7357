import os
from pathlib import Path

import pytest
from hypothesis import settings

import chiedge_runtime  # noqa: F401  (turns off onnxruntime's telemetry)

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=40)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def real_data():
    """The folder of real data sets, where CHIEDGE_DATA names one."""
    if not os.environ.get("CHIEDGE_DATA"):
        pytest.skip("CHIEDGE_DATA is not set")
    return Path(os.environ["CHIEDGE_DATA"])
