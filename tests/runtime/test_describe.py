import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from chiedge_runtime.engine import Engine
from chiedge_runtime.manifest import Descriptor
from tests.runtime import twins

IMAGE = twins.scene(90, 110)
BOX = np.array([[20, 30, 44, 70]], np.float32)  # 6 × 10 cells of 4 pixels, so nothing is resized
PATCH = twins.grey(IMAGE)[25:75, 15:49]


def channels(box=BOX, image=IMAGE, **fields):
    settings = {"cell": 4, "margin": 1, "sift_step": 2, "sift_smallest": 1, "sift_scales": 2}
    manifest, arrays = twins.random_model(descriptor=Descriptor(**settings | fields))
    engine = Engine(manifest, arrays)
    engine.load(image)
    [stored], lengths = engine.describe(0, box), manifest.channels(0)
    parts = np.split((stored / 127) ** 2, np.cumsum(list(lengths.values()))[:-1])
    return dict(zip(lengths, parts, strict=True)), arrays


@pytest.mark.parametrize(
    ("orientations", "signed", "overlap"), [(16, True, True), (9, False, True), (32, True, False)]
)
def test_hog_has_a_unit_histogram_for_each_tile(orientations, signed, overlap):
    hog = channels(orientations=orientations, signed=signed, overlap=overlap)[0]["hog"]
    votes = twins.votes(PATCH, orientations, np.pi * (1 + signed))
    expected = twins.unit(twins.box_sums(votes, 8, 4 if overlap else 8), twins.FLOOR * 64)
    assert np.abs(hog.reshape(*expected.shape[:2], -1)[..., :orientations] - expected).max() < 0.07


def test_the_other_normalisations_keep_the_tiles_in_proportion():
    sums = twins.box_sums(twins.votes(PATCH), 8, 4).ravel()
    for how in ("whole", "none"):
        assert np.corrcoef(channels(normalisation=how)[0]["hog"], sums)[0, 1] > 0.99


def test_the_bag_of_features_counts_each_descriptors_word_in_a_pyramid():
    found, arrays = channels(words=20)
    eight = twins.votes(PATCH).reshape(48, 32, 8, 2).sum(3)
    counts = np.zeros((4, 4, 20))
    for size in (2, 4):
        roots = np.rint(127 * np.sqrt(twins.box_sums(eight, size, 2) / (64 * size**2)).clip(0, 1))
        apart = size // 2
        rows, columns = (n - 3 * apart for n in roots.shape[:2])
        for y, x in np.ndindex(rows, columns):
            sift = roots[y::apart, x::apart][:4, :4].ravel()
            shortlist = arrays["shortlists"][np.argmax(arrays["coarse_words"] @ sift)]
            word = shortlist[np.argmax(arrays["vocabulary"][shortlist] @ sift)]
            counts[int((y + 0.5) * 4 / rows), int((x + 0.5) * 4 / columns), word] += 1
    tiles = [counts, counts.reshape(2, 2, 2, 2, 20).sum((1, 3)), counts.sum((0, 1))]
    expected = twins.unit(np.concatenate([level.reshape(-1, 20) for level in tiles]), 0)
    # Rounding moves a few descriptors to a word that is nearly as close.
    assert np.sum(found["bof"].reshape(21, 20) * expected, 1).min() > 0.9


def test_a_patch_without_texture_is_all_word_zero():
    bof = channels(image=np.full_like(IMAGE, 90))[0]["bof"].reshape(21, 100)
    assert np.all(bof[:, 0] == 1) and not bof[:, 1:].any()


def test_colour_tiles_hold_the_palettes_shares():
    image = np.zeros_like(IMAGE)
    image[:, :32], image[:, 32:] = (250, 20, 40), (10, 130, 200)
    found, arrays = channels(image=image, colour_grid=2)
    shares = twins.unit(arrays["palette"][[0xF12, 0x08C, 0xF12, 0x08C]].astype(float), 0)
    assert np.abs(found["colour"].reshape(4, 16) - shares).max() < 0.01


def test_texture_tiles_count_the_uniform_patterns():
    centre, ring = (
        PATCH[1:-1, 1:-1],
        [(0, 0), (0, 1), (0, 2), (1, 2), (2, 2), (2, 1), (2, 0), (1, 0)],
    )
    bits = [PATCH[y : y + 48, x : x + 32] > centre + 2 for y, x in ring]
    codes = np.packbits(bits, axis=0)[0]
    uniform = [code for code in range(256) if (f"{code:08b}" * 2)[:9].count("01") <= 1]
    bins = np.array([uniform.index(code) if code in uniform else 58 for code in range(256)])[codes]
    tiles = bins.reshape(3, 16, 2, 16).swapaxes(1, 2).reshape(6, -1)
    expected = np.minimum([3 * np.bincount(tile, minlength=64) / 256 for tile in tiles], 1)
    assert np.abs(channels(texture_tile=4)[0]["texture"].reshape(6, 64) - expected).max() < 0.01


@pytest.mark.parametrize("zoom", [2, 3, 4])
def test_a_box_has_much_the_same_descriptor_at_any_resolution(zoom):
    large = channels(BOX * zoom, IMAGE.repeat(zoom, 0).repeat(zoom, 1))[0]["hog"]
    assert np.corrcoef(large, channels()[0]["hog"])[0, 1] > 0.9


@given(
    box=st.tuples(*[st.floats(-300, 300)] * 2, *[st.floats(0.01, 900)] * 2),
    size=st.tuples(st.integers(1, 70), st.integers(1, 70)),
    descriptor=st.builds(
        Descriptor,
        cell=st.integers(2, 8),
        margin=st.integers(0, 3),
        overlap=st.booleans(),
        orientations=st.integers(4, 32),
        words=st.integers(0, 256),
        pyramid_levels=st.integers(1, 4),
        sift_step=st.integers(1, 4),
        sift_smallest=st.integers(1, 2),
        sift_scales=st.integers(1, 3),
        colour_grid=st.integers(0, 8),
        texture_tile=st.integers(0, 16),
    ),
)
def test_any_box_has_a_descriptor_that_does_not_depend_on_its_neighbours(box, size, descriptor):
    engine = Engine(*twins.random_model(descriptor=descriptor))
    engine.load(twins.scene(*size))
    x, y, width, height = box
    boxes = np.array([[x, y, x + width, y + height], [0, 0, 9, 9]] * 2, np.float32)
    described = engine.describe(1, boxes)
    assert described.max() <= 127
    assert np.array_equal(described[:2], described[2:])
