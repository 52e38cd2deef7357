"""`chiedge check`."""

from pathlib import Path

import click


@click.command(context_settings={"show_default": True})
@click.argument("data", type=click.Path(path_type=Path))
@click.option(
    "--split",
    multiple=True,
    metavar="NAME",
    help="Look only at this split, or at the images that this file lists. May be repeated.",
)
@click.option(
    "--classes", metavar="A,B", default="", help="Lay out windows for these classes only."
)
@click.option(
    "--sheet",
    type=click.Path(dir_okay=False, path_type=Path),
    default="build/contact-sheet.jpg",
    help="Where to save the picture of images with their boxes.",
)
def command(data: Path, split: tuple[str, ...], classes: str, sheet: Path) -> None:
    """Show what a labelled set holds and what is wrong with it, before training on it."""
    from chiedge_training.data.survey import survey
    from chiedge_training.data.survey_text import describe

    found = survey(data, sheet, split, [name for name in classes.split(",") if name.strip()])
    click.echo("\n".join(describe(found)))
    if found.refusal:
        raise found.refusal
