"""`chiedge info`."""

import importlib.metadata
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click

from chiedge import options
from chiedge_runtime import kernels
from chiedge_runtime.model_file import ModelFile, refusing


def _detector(manifest: Any, validation: dict[str, Any]) -> Iterator[str]:
    step = 2 ** (1 / manifest.levels_per_octave)
    yield f"Detector: scale step {step:.2f}, stride {manifest.stride}"
    for each, own in zip(manifest.classes, validation["classes"], strict=True):
        yield (
            f"  {each.name}: {each.min_size:.0f} to {each.max_size:.0f} px, "
            f"{len(each.views)} view(s), {each.candidates} candidates, threshold "
            f"{each.threshold:.2f}, held-back AP {own['accuracy']['ap']:.3f}"
        )


def _classifier(manifest: Any, validation: dict[str, Any]) -> Iterator[str]:
    yield f"Classifier: {', '.join(map(str, manifest.bags.lengths))}"
    for each, own in zip(manifest.classes, validation["classifier"], strict=True):
        yield (
            f"  {each.name}: threshold {each.threshold:.2f}, cross-validated AP "
            f"{own['accuracy']['ap']:.3f}{', rescores boxes' * each.boxes.on}"
            f"{', is rescored by them' * each.label.on}"
        )


@click.command()
@click.argument("model", type=options.PATH, required=False)
@options.as_json
def command(model: Path | None, as_json: bool) -> None:
    """Show which kernels are in use, and what a model holds."""
    found: dict[str, Any] = {
        "version": importlib.metadata.version("chiedge"),
        "kernels": str(kernels.backend()),
    }
    lines = ["chiedge {version}; kernels: {kernels}".format(**found)]
    if model:
        with refusing(model, "model"):
            packed = ModelFile.read(model)
            found["validation"] = packed.validation
            lines.append(f"Trained on {packed.validation['training_images']} images")
            for name, part, describe in (
                ("detector", packed.detector, _detector),
                ("classifier", packed.classifier, _classifier),
            ):
                if part:
                    found[name] = part.load().manifest.to_json()
                    lines += describe(part.manifest, packed.validation)
    click.echo(json.dumps(found) if as_json else "\n".join(lines))
