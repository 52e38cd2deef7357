"""`make test-pi`: test the Pi wheel on emulated boards, or on a real one."""

from pathlib import Path

import click

from chiedge import ChiedgeError
from pi.emulated import run_emulated
from pi.kit import pack_kit
from pi.remote import run_remotely
from pi.tools import require


@click.command()
@click.argument("model", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.argument("photos", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.argument("work", type=click.Path(file_okay=False, path_type=Path))
@click.option("--host", metavar="USER@HOST", default="", help="A real board, reached by ssh.")
def main(model: Path, photos: Path, work: Path, host: str) -> None:
    """MODEL must find the same in PHOTOS there as here. WORK keeps the boards and the results."""
    require("aarch64-linux-gnu-ld", "ssh" if host else "qemu-aarch64")
    kit, results = work / "kit", work / "results"
    try:
        pack_kit(kit, model, photos)
    except ChiedgeError as error:
        raise click.ClickException(str(error)) from error
    passed = run_remotely(kit, host, results) if host else run_emulated(kit, work, results)
    click.echo(f"The results are in {results}")
    if not passed:
        raise click.ClickException("some tests failed")


if __name__ == "__main__":
    main()
