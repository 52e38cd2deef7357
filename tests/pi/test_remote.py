"""The ssh transport, against an sshd of our own on loopback."""

import os
import shlex
from pathlib import Path

import click
import pytest

from pi.remote import run_remotely
from tests.pi.sshd import USABLE, loopback_sshd

pytestmark = pytest.mark.skipif(not USABLE, reason="needs ssh and sshd: .ci/install-pi-tools")


@pytest.fixture(scope="module")
def ssh(tmp_path_factory):
    with loopback_sshd(tmp_path_factory.mktemp("ssh")) as command:
        yield command


@pytest.fixture
def kit(tmp_path, ssh, monkeypatch):
    monkeypatch.setenv("SSH", shlex.join(ssh))
    folder = tmp_path / "a kit's $(name)"
    folder.mkdir()
    return folder


def test_the_kit_runs_on_the_board_and_its_results_come_back(kit, tmp_path, capfd):
    payload = os.urandom(1 << 20)
    (kit / "odd; name").write_bytes(payload)
    (kit / "on_board.sh").write_text(
        'echo working; cp "odd; name" results; pwd >results/pwd; echo "$SSH_CLIENT" >results/client'
    )
    assert run_remotely(kit, "board", tmp_path / "results")
    assert (tmp_path / "results/odd; name").read_bytes() == payload
    assert (tmp_path / "results/client").read_text().startswith("127.0.0.1 ")
    assert not Path((tmp_path / "results/pwd").read_text().strip()).exists()
    assert "working" in capfd.readouterr().err


def test_failed_tests_still_bring_their_results(kit, tmp_path):
    (kit / "on_board.sh").write_text("echo failed >results/tests.xml; exit 1")
    assert not run_remotely(kit, "board", tmp_path / "results")
    assert (tmp_path / "results/tests.xml").read_text() == "failed\n"


@pytest.mark.parametrize("host", ["no-such-user@board", "-V"])
def test_a_login_that_fails_is_an_error_and_a_host_is_never_an_option(kit, tmp_path, host, capfd):
    (kit / "on_board.sh").write_text("true")
    with pytest.raises(click.ClickException, match="no results came back"):
        run_remotely(kit, host, tmp_path / "results")
    assert "OpenSSH_" not in capfd.readouterr().err
