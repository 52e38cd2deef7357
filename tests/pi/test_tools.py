import click
import pytest

from pi.tools import require


def test_missing_programs_come_with_one_install_command(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(click.ClickException, match="sudo apt install qemu-user gcc"):
        require("qemu-aarch64", "cc")
