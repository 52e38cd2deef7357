import cv2
import numpy as np
import pytest

from chiedge import ChiedgeError
from chiedge.prelabels import save_prelabels
from chiedge_training.data import load_dataset
from tests.edge.camera.fakes import detections, scene

NAMES = ("cat", "R&D <é>")


def photo(path, level=0):
    path.parent.mkdir(exist_ok=True)
    cv2.imwrite(str(path), scene() + level)
    return path


def save(folder, image, *rows):
    return save_prelabels(folder, image, scene().shape, detections(*rows), NAMES)


def test_prelabels_read_back_as_a_training_set(tmp_path):
    rows = (10.2, 20, 50, 79.8, 0.9, 0), (-5, 100, 40, 130, 0.8, 1), (170, 0, 200, 30, 0.7, 0)
    save(tmp_path / "set", photo(tmp_path / "a.1.jpg"), *rows)
    save(tmp_path / "set", photo(tmp_path / "empty.png"))
    dataset = load_dataset(tmp_path / "set")
    labelled, empty = dataset.samples
    assert np.array_equal(labelled.boxes, [[10, 20, 50, 80], [0, 100, 40, 120]])
    assert tuple(dataset.class_names[label] for label in labelled.labels) == NAMES
    assert len(empty.boxes) == 0


@pytest.mark.parametrize("existing", ["a.xml", "a.txt", "a.json"])
def test_existing_labels_are_left_alone(tmp_path, existing):
    (tmp_path / existing).write_text("mine")
    assert save(tmp_path, photo(tmp_path / "a.jpg"), (1, 1, 9, 9, 0.9, 0)) is None
    assert (tmp_path / existing).read_text() == "mine"
    assert {file.name for file in tmp_path.iterdir()} == {"a.jpg", existing}


@pytest.mark.parametrize("name", ["a.jpg", "a.png"])
def test_another_image_of_the_same_name_is_refused(tmp_path, name):
    first = photo(tmp_path / "monday" / "a.jpg")
    save(tmp_path / "set", first)
    with pytest.raises(ChiedgeError, match="another image"):
        save(tmp_path / "set", photo(tmp_path / "tuesday" / name, level=50))
    assert (tmp_path / "set" / "a.jpg").read_bytes() == first.read_bytes()
