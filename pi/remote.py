"""Running the test kit on a real board, over ssh."""

import os
import shlex
import subprocess
import tarfile
import tempfile
from pathlib import Path

import click

from pi.tools import empty_folder, require

# One connection, so one password prompt: the kit goes in, progress comes back on stderr and the
# results on stdout. /var/tmp is on the card; /tmp may be in memory, of which a Zero has little.
SESSION = """
kit=$(mktemp -d /var/tmp/chiedge.XXXXXX) || exit
trap 'rm -rf "$kit"' EXIT
trap 'exit 1' HUP INT PIPE TERM
cd "$kit" && tar -xmf - --no-same-owner && mkdir results || exit
sh on_board.sh >&2
status=$?
tar -cf - -C results .
exit $status
"""


def run_remotely(kit: Path, host: str, results: Path) -> bool:
    """Whether the kit's `on_board.sh` passed. `$SSH` replaces the ssh command, to give options."""
    if not (ssh := shlex.split(os.environ.get("SSH", ""))):
        require("ssh")
        ssh = ["ssh"]
    command = [*ssh, "-T", "--", host, shlex.join(["sh", "-c", SESSION])]
    with tempfile.TemporaryFile() as sent, tempfile.TemporaryFile() as received:
        with tarfile.open(fileobj=sent, mode="w") as archive:
            archive.add(kit, ".")
        sent.seek(0)
        status = subprocess.run(command, stdin=sent, stdout=received).returncode
        received.seek(0)
        try:
            with tarfile.open(fileobj=received) as archive:
                empty_folder(results)
                for member in archive:
                    if member.isfile() and (file := archive.extractfile(member)):
                        (results / Path(member.name).name).write_bytes(file.read())
        except tarfile.ReadError as error:
            raise click.ClickException(f"no results came back from {host}") from error
    return status == 0
