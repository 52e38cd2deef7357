import os
from pathlib import Path

import pytest
from click.testing import CliRunner
from hypothesis import settings

from chiedge.cli import main

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=40)
settings.register_profile("emulated", settings.get_profile("seeded"), max_examples=10)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def real_data():
    """The folder of real data sets, where CHIEDGE_DATA names one."""
    if not os.environ.get("CHIEDGE_DATA"):
        pytest.skip("CHIEDGE_DATA is not set")
    return Path(os.environ["CHIEDGE_DATA"])


def run_cli(*arguments):
    """Run a command in this process. Returns click's result."""
    return CliRunner().invoke(
        main, [str(argument) for argument in arguments], catch_exceptions=False
    )


@pytest.fixture(scope="session")
def cli():
    return run_cli


@pytest.fixture(scope="session")
def demo_set(tmp_path_factory):
    from chiedge_training.demo import write_demo_set

    folder = tmp_path_factory.mktemp("demo") / "set"
    write_demo_set(folder, images=48)
    return folder


@pytest.fixture(scope="session")
def quick():
    """Options that make `train` take seconds."""
    changes = ["positives=200", "negatives=500", "filter_negatives=600", "filter_rounds=2"]
    changes += ["refiner_examples=600"]
    return [word for change in changes for word in ("--set", change)]


@pytest.fixture(scope="session")
def demo_run(demo_set, quick):
    result = run_cli("train", demo_set, "-o", demo_set.parent / "run", *quick)
    assert result.exit_code == 0, result.output
    return demo_set.parent / "run"


@pytest.fixture(scope="session")
def demo_model(demo_run):
    result = run_cli("export", demo_run, "-o", demo_run.parent / "model.chiedge")
    assert result.exit_code == 0, result.output
    return demo_run.parent / "model.chiedge"
