"""`chiedge train`."""

from pathlib import Path

import click

from chiedge import options

MAX_CLASS_LINES = 12  # of a larger set, those whose boxes the windows suit least


@click.command(context_settings={"show_default": True})
@click.argument("data", type=options.PATH)
@click.option("-o", "--output", type=options.PATH, required=True, help="The run folder.")
@options.split
@options.classes
@click.option("--preset", type=click.Choice(["fast", "accurate", "paper"]), default="fast")
@click.option("--set", "changes", multiple=True, metavar="NAME=VALUE", help="Change a setting.")
@click.option(
    "--context/--no-context",
    default=None,
    help="Train an image classifier too, and combine the two.  [default: not for fast]",
)
@click.option("--no-mirror", is_flag=True, help="Never learn from mirror images.")
@click.option(
    "--rotation",
    type=click.Choice(["auto", "none", "any"]),
    help="Find objects at any angle. auto does so for classes whose labels have varied angles."
    "  [default: auto, but none for paper]",
)
@click.option(
    "--negatives",
    type=click.Path(exists=True, path_type=Path),
    multiple=True,
    help="A folder or video of the scene without any objects. May be repeated.",
)
@click.option("--fresh", is_flag=True, help="Reuse nothing from the last training in the folder.")
@click.option("--seed", type=int, default=0)
@options.jobs
def command(
    data: Path,
    output: Path,
    split: tuple[str, ...],
    classes: list[str],
    preset: str,
    changes: tuple[str, ...],
    context: bool | None,
    no_mirror: bool,
    rotation: str | None,
    negatives: tuple[Path, ...],
    fresh: bool,
    seed: int,
    jobs: int | None,
    scheduler: str | None,
) -> None:
    """Train on labelled photos: PASCAL VOC, COCO, YOLO, imglab, or one folder for each class."""
    from chiedge_training.run.stages import mark_retraining

    mark_retraining(output)  # first, since a kill or a fault may come while the set is read

    from chiedge_training.kernel_map.compiling import start_compiling_for_training

    start_compiling_for_training(jobs)

    from chiedge.summaries import training_summary
    from chiedge_training.data import load_dataset, summarise_problems
    from chiedge_training.layout import choose_layout
    from chiedge_training.parallel import workers
    from chiedge_training.settings import PRESETS
    from chiedge_training.train import train

    flags = {"seed": seed, "mirror": not no_mirror, "context": context, "rotation": rotation}
    flag_changes = [f"{name}={value}" for name, value in flags.items() if value is not None]
    PRESETS[preset].changed([*flag_changes, *changes])  # a mistake shows before a large set is read
    dataset = load_dataset(data, split)
    settings = PRESETS[preset].changed([*flag_changes, *changes])
    for line in summarise_problems(dataset.problems):
        click.echo(line, err=True)
    layout = choose_layout(dataset, settings, classes)
    worst = sorted(layout.coverage, key=lambda coverage: -coverage.too_small - coverage.misshapen)
    shown = [coverage for coverage in layout.coverage if coverage in worst[:MAX_CLASS_LINES]]
    for line in (*(f"skipped: {reason}" for reason in layout.skipped), *map(str, shown)):
        click.echo(line, err=True)
    if dataset.whole_images:
        click.echo(
            f"A folder for each class: training a classifier of {', '.join(layout.class_names)}",
            err=True,
        )
    with workers(jobs, scheduler):
        run = train(layout, settings, output, negatives, fresh=fresh, assignments=changes)
    click.echo(f"Wrote {output}")
    click.echo("\n".join(training_summary(run)))
