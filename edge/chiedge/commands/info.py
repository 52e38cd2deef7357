"""`chiedge info`."""

import importlib.metadata
import json
from pathlib import Path
from typing import Any

import click

from chiedge import options
from chiedge_runtime import kernels
from chiedge_runtime.model_file import ModelFile, refusing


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
            manifest = packed.load().manifest
            found |= {"detector": manifest.to_json(), "validation": packed.validation}
            lines.append(
                f"Scale step {2 ** (1 / manifest.levels_per_octave):.2f}, stride {manifest.stride};"
                f" trained on {packed.validation['training_images']} images"
            )
            lines += [
                f"  {each.name}: {each.min_size:.0f} to {each.max_size:.0f} px, "
                f"{len(each.views)} view(s), {each.candidates} candidates, threshold "
                f"{each.threshold:.2f}, held-back AP {own['accuracy']['ap']:.3f}"
                for each, own in zip(manifest.classes, packed.validation["classes"], strict=True)
            ]
    click.echo(json.dumps(found) if as_json else "\n".join(lines))
