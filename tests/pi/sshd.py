"""An sshd on loopback that lets in only this user, with a key made for the occasion."""

import os
import subprocess
from contextlib import contextmanager
from pathlib import Path

from tests.edge.camera.servers import find_program, free_port, listening, wait_until

SSHD = find_program("sshd")
# Run by root, sshd refuses to start without this folder.
USABLE = bool(SSHD and find_program("ssh") and (os.getuid() or Path("/run/sshd").is_dir()))


@contextmanager
def loopback_sshd(folder, *settings):
    """Yields an ssh command that takes every host name to this server."""
    for name in ("host", "user"):
        subprocess.run(["ssh-keygen", "-qt", "ed25519", "-N", "", "-f", folder / name], check=True)
    port = free_port()
    server = [f"ListenAddress 127.0.0.1:{port}", f'HostKey "{folder}/host"', "PidFile none"]
    server += [f'AuthorizedKeysFile "{folder}/user.pub"', "AuthenticationMethods publickey"]
    server += ["StrictModes no", *settings]  # temporary folders are under one that all can write
    client = ["HostName 127.0.0.1", f"Port {port}", f'IdentityFile "{folder}/user"']
    client += [f'UserKnownHostsFile "{folder}/known"', "BatchMode yes", "IdentitiesOnly yes"]
    (folder / "server").write_text("\n".join(server))
    (folder / "client").write_text("\n".join(client))
    (folder / "known").write_text(f"[127.0.0.1]:{port} {(folder / 'host.pub').read_text()}")
    with subprocess.Popen([SSHD, "-D", "-e", "-f", folder / "server"]) as process:
        try:
            wait_until(lambda: listening(port))
            yield ["ssh", "-F", str(folder / "client")]
        finally:
            process.terminate()
