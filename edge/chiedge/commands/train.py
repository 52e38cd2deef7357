"""`chiedge train`."""

from pathlib import Path

import click

from chiedge import options

UNCERTAIN = 0.15  # an interval of AP wider than this gets a word of its own


@click.command(context_settings={"show_default": True})
@click.argument("data", type=options.PATH)
@click.option("-o", "--output", type=options.PATH, required=True, help="The run folder.")
@options.split
@options.classes
@click.option("--preset", type=click.Choice(["fast", "accurate", "paper"]), default="fast")
@click.option("--set", "changes", multiple=True, metavar="NAME=VALUE", help="Change a setting.")
@click.option("--no-mirror", is_flag=True, help="For text and arrows, which mirroring changes.")
@click.option(
    "--negatives",
    type=click.Path(exists=True, path_type=Path),
    multiple=True,
    help="A folder or video of the scene without any objects. May be repeated.",
)
@click.option("--seed", type=int, default=0)
@options.jobs
def command(
    data: Path,
    output: Path,
    split: tuple[str, ...],
    classes: list[str],
    preset: str,
    changes: tuple[str, ...],
    no_mirror: bool,
    negatives: tuple[Path, ...],
    seed: int,
    jobs: int | None,
    scheduler: str | None,
) -> None:
    """Train a detector on labelled photos: PASCAL VOC, COCO, YOLO or imglab."""
    from chiedge_training.data import load_dataset, summarise_problems
    from chiedge_training.parallel import workers
    from chiedge_training.settings import PRESETS
    from chiedge_training.train import train
    from chiedge_training.views import choose_layout

    settings = PRESETS[preset].changed([f"seed={seed}", f"mirror={not no_mirror}", *changes])
    dataset = load_dataset(data, split)
    for line in summarise_problems(dataset.problems):
        click.echo(line, err=True)
    layout = choose_layout(dataset, settings, classes)
    for line in (*(f"skipped: {why}" for why in layout.skipped), *map(str, layout.coverage)):
        click.echo(line, err=True)
    with workers(jobs, scheduler):
        run = train(layout, settings, output, negatives)

    held_back, images = run.about["calibration_images"], run.about["images"]
    click.echo(f"On {held_back} of the {images} images, for a trial model trained without them:")
    widths = []
    for each, result in zip(run.manifest.classes, run.about["accuracy"], strict=True):
        low, high = result["interval"]
        widths.append(high - low)
        click.echo(
            f"  {each.name}: AP {result['ap']:.3f} (95% interval {low:.2f} to {high:.2f}, "
            f"{result['objects']} objects), threshold {each.threshold:.2f}"
        )
    if max(widths) > UNCERTAIN:
        click.echo(
            f"These figures are uncertain, by up to {max(widths):.2f} AP, and so are the "
            "confidences. More labelled photos will narrow them."
        )
    click.echo(f"Wrote {output}")
