"""`chiedge compile`."""

from pathlib import Path

import click

from chiedge import options


@click.command()
@click.option(
    "--target",
    default="native",
    show_default=True,
    help="native, zero2w, pi3, pi4, pi5, or TRIPLE[:CPU][+EXTENSION...].",
)
@click.option(
    "-o",
    "--output",
    type=options.PATH,
    metavar="DIR",
    help="[default: where chiedge looks: $CHIEDGE_KERNELS, or lib/chiedge in this environment]",
)
def command(target: str, output: Path | None) -> None:
    """Compile the kernels ahead of time, so that detection starts fast and needs no numba."""
    from chiedge_export.compiler import compile_kernels, parse_target

    chosen = parse_target(target)
    click.echo(f"Compiling the kernels for {chosen.instructions.name}", err=True)
    click.echo(click.format_filename(compile_kernels(chosen, output)))
