import shutil
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from chiedge import ChiedgeError
from chiedge.camera.outputs.disk import CappedFolder
from chiedge.camera.outputs.recording import Snapshots, Video
from tests.edge.camera.fakes import read_video, result, scene

MIB = 1 << 20


def used(folder, pattern):
    return sum(file.stat().st_size for file in folder.glob(pattern))


def store(capped, size, when=0):
    capped.make_room(size)
    path = capped.new_path(when)
    with path.open("wb") as file:
        file.truncate(size)
    capped.add(path)
    return path


@given(st.lists(st.tuples(st.integers(1, MIB), st.integers(0, 2**31), st.booleans()), max_size=9))
def test_the_newest_files_that_fit_are_kept_through_restarts_and_clock_jumps(steps):
    with TemporaryDirectory() as name:
        folder, written = Path(name), []
        capped = CappedFolder(folder, ".jpg", MIB)
        for size, when, restart in steps:
            capped = CappedFolder(folder, ".jpg", MIB) if restart else capped
            written.append((store(capped, size, when), size))
            totals = np.cumsum([size for _, size in written[::-1]])
            assert [path.exists() for path, _ in written[::-1]] == (totals <= MIB).tolist()


def test_the_cap_deletes_nothing_that_it_did_not_write(tmp_path):
    here, elsewhere = tmp_path / "here", tmp_path / "elsewhere"
    copied = Path(shutil.copy(store(CappedFolder(elsewhere, ".jpg", MIB), MIB), tmp_path))
    own = store(CappedFolder(here, ".jpg", MIB), MIB)
    others = [copied.rename(here / copied.name), own.rename(here / f"keep-{own.name}")]
    others.append(Path(shutil.copy(others[0], here / "holiday.jpg")))
    capped = CappedFolder(here, ".jpg", MIB)
    last = [store(capped, MIB) for _ in range(3)][-1]
    assert set(here.glob("*.jpg")) == {*others, last}


def test_video_stays_under_the_cap_and_every_file_plays(tmp_path):
    noise = np.random.default_rng(0)
    with closing(Video(tmp_path, MIB, fps=10)) as video:
        for n in range(300):
            video.write(result(noise.integers(0, 256, (120, 160, 3), np.uint8), seconds=n / 10))
            assert used(tmp_path, "*.mkv") <= MIB
    assert MIB // 4 < used(tmp_path, "*.mkv") <= MIB
    lengths = [len(read_video(file)) for file in tmp_path.glob("*.mkv")]
    assert min(lengths) > 0 and sum(lengths) < 300


def test_video_keeps_real_time_but_skips_an_outage(tmp_path):
    with closing(Video(tmp_path, 100 * MIB, fps=10)) as video:
        for seconds in (0, 0.01, 0.02, 0.5, 1, 3600):
            video.write(result(seconds=seconds))
    assert [len(read_video(file)) for file in tmp_path.glob("*.mkv")] == [12]


def test_a_new_resolution_starts_a_new_video(tmp_path):
    with closing(Video(tmp_path, 100 * MIB, fps=1)) as video:
        for n, size in enumerate([(160, 120), (321, 241), (321, 241)]):
            video.write(result(scene(size=size), seconds=n))
    videos = [read_video(file) for file in sorted(tmp_path.glob("*.mkv"))]
    assert [(len(frames), frames[0].shape[1]) for frames in videos] == [(1, 160), (2, 320)]


def test_snapshots_need_a_detection_and_wait_their_turn_unless_a_class_appears(tmp_path):
    snapshots, totals = Snapshots(tmp_path, MIB, interval=10), []
    steps = [
        (0, 0, None),
        (1, 1, None),
        (2, 1, None),
        (3, 1, "appear"),
        (12, 1, None),
        (13, 1, None),
    ]
    for seconds, count, event in steps:
        snapshots.write(result(seconds=seconds, name="../up", count=count, event=event))
        totals.append(len(list(tmp_path.glob("*.jpg"))))
    assert totals == [0, 1, 1, 2, 2, 3]
    assert cv2.imread(str(next(tmp_path.glob("*.jpg"))))[60, 40].max() > 120  # the box's edge


def test_a_full_disk_is_named_and_the_video_so_far_plays(tmp_path, monkeypatch):
    with closing(Video(tmp_path, 100 * MIB, fps=1)) as video:
        video.write(result())
        monkeypatch.setattr(shutil, "disk_usage", lambda folder: SimpleNamespace(free=1000))
        with pytest.raises(ChiedgeError, match="disk is full"):
            video.write(result(seconds=1))
    assert len(read_video(next(tmp_path.glob("*.mkv")))) == 1
