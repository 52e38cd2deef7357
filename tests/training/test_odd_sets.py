"""Sets at the edge of what can be learned end in a model or in one clear line."""

import cv2
import numpy as np
import pytest

from tests.runtime.twins import scene


def write_set(folder, images, size, box, flat=False):
    """YOLO, with one box of the given centre and size, as shares of the image, in each image."""
    for name in ("images", "labels"):
        (folder / name).mkdir(parents=True)
    (folder / "classes.txt").write_text("thing")
    for index in range(images):
        image = scene(*size, index) * np.uint8(not flat)
        x, y, width, height = (np.array(box) * (size * 2)).astype(int).tolist()
        cv2.ellipse(image, (x, y), (width // 2, height // 2), 0, 0, 360, [255 * (not flat)] * 3, 2)
        cv2.imwrite(str(folder / f"images/{index}.png"), image)
        (folder / f"labels/{index}.txt").write_text("0 {} {} {} {}".format(*box))


@pytest.mark.parametrize(
    ("images", "size", "box", "flat", "refusal"),
    [
        (5, (120, 90), (0.5, 0.5, 0.3, 0.4), False, None),
        (8, (64, 64), (0.5, 0.5, 1, 1), False, None),
        (8, (200, 90), (0.5, 0.5, 0.9, 0.1), False, None),
        (8, (100, 100), (0.5, 0.5, 0.02, 0.02), False, "no window fits"),
        (8, (120, 90), (0.5, 0.5, 0.3, 0.4), True, "does not match the exact kernel"),
    ],
    ids=["five images", "crops", "slivers", "specks", "blank"],
)
def test_an_odd_set(cli, quick, tmp_path, images, size, box, flat, refusal):
    write_set(tmp_path / "set", images, size, box, flat)
    result = cli("train", tmp_path / "set", "-o", tmp_path / "run", *quick, "--jobs", 1)
    if result.exit_code == 0:
        result = cli("export", tmp_path / "run", "-o", tmp_path / "model", "--jobs", 1)
    assert result.exit_code == (2 if refusal else 0), result.stderr
    assert (refusal or "") in result.stderr.splitlines()[-1]
