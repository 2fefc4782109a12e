"""What ND4J gets wrong or cannot run, and bad arguments. The rest is in the recordings."""

import numpy as np
import pytest

import flatgraph
from flatgraph.errors import InvalidArgumentError, LimitExceededError

IMAGES = np.random.default_rng(0).random((2, 6, 10, 3), np.float32)
WHOLE = np.float32([[0, 0, 1, 1]])


@pytest.fixture
def run(backend):
    def run(name, *inputs, **arguments):
        builder = flatgraph.GraphBuilder()
        first = builder.placeholder("x", inputs[0].dtype, inputs[0].shape)
        builder.op(name, first, *inputs[1:], name="y", **arguments)
        return flatgraph.Executor(builder.build(), backend=backend).run({"x": inputs[0]})["y"]

    return run


@pytest.mark.parametrize("method", range(8))
def test_image_resize_keeps_the_aspect_ratio_and_takes_one_image(run, method):
    expected = run("image_resize", IMAGES, [4, 7], iargs=[method])
    kept = run("image_resize", IMAGES[1], [4, 4], iargs=[method], bargs=[True])
    np.testing.assert_allclose(kept, expected[1], atol=1e-6)


def test_resize_images_bicubic_is_resize_bicubic(run):
    expected = run("resize_bicubic", IMAGES, [5, 7], bargs=[True])
    np.testing.assert_array_equal(
        run("resize_images", IMAGES, [5, 7], iargs=[2], bargs=[True]), expected
    )


@pytest.mark.parametrize("method", range(8))
def test_a_nan_stays_near_its_pixel(run, method):
    image = np.ones((1, 30, 1), np.float32)
    image[0, -1] = np.nan
    resized = run("image_resize", image, [1, 41], iargs=[method]).ravel()
    np.testing.assert_allclose(resized[:30], 1, 1e-5)
    assert np.isnan(resized[-1])


def test_crop_of_bytes_keeps_fractions_of_boxes(run):
    image = np.uint8([200, 100, 0]).reshape(1, 1, 3, 1)
    crop = run("crop_and_resize", image, np.float32([[0, 0.25, 0, 0.75]]), [0], [1, 3])
    assert (crop.dtype, crop.ravel().tolist()) == (np.uint8, [150, 100, 50])


def test_a_box_of_nan_is_outside(run):
    assert (run("crop_and_resize", IMAGES, WHOLE * np.nan, [0], [2, 2], targs=[7]) == 7).all()


def test_boxes_are_yellow_without_colours(run):
    drawn = run("draw_bounding_boxes", IMAGES[:1], WHOLE[None])
    np.testing.assert_array_equal(drawn[0, 1:-1, 1:-1], IMAGES[0, 1:-1, 1:-1])
    assert (drawn[0, [0, -1]] == [1, 1, 0]).all()
    assert (drawn[0, :, [0, -1]] == [1, 1, 0]).all()


def test_a_box_that_does_not_overlap_itself_is_selected_once(run):
    scores = np.float32([0.9, 0.5])
    boxes = np.float32([[1, 1, 1, 1], [0, 0, 2, 2]])
    assert run("non_max_suppression_v3", boxes, scores, iargs=[5]).tolist() == [0, 1]
    overlaps = np.zeros((2, 2), np.float32)
    assert run("non_max_suppression_overlaps", overlaps, scores, iargs=[5]).tolist() == [0, 1]


def test_loose_thresholds_select_more_overlaps(run):
    overlaps, scores = np.float32([[1, 0.7], [0.7, 1]]), np.float32([-2, 1])
    selected = run("non_max_suppression_overlaps", overlaps, scores, iargs=[5], targs=[0.9, -9])
    assert selected.tolist() == [1, 0]


@pytest.mark.parametrize(
    ("name", "inputs", "arguments", "message"),
    [
        ("resize_bilinear", [IMAGES, [0, 3]], {}, "cannot resize to 0 by 3"),
        ("resize_bilinear", [IMAGES, [3, 3]], {"bargs": [True, True]}, "aligned corners"),
        ("resize_area", [IMAGES[0, 0], [3, 3]], {}, "rank 3 or 4"),
        ("resize_bicubic", [IMAGES[:, :0], [4, 4]], {}, "no pixels"),
        ("resize_images", [IMAGES, [4, 4], 4], {}, "not a valid resize method"),
        ("image_resize", [IMAGES, [3, 3, 3]], {}, "a height and a width"),
        ("image_resize", [IMAGES, [3, 3]], {"iargs": [5, 0]}, "needs half-pixel"),
        ("crop_and_resize", [IMAGES, WHOLE, [2], [2, 2]], {}, "outside"),
        ("crop_and_resize", [IMAGES, WHOLE, [-1], [2, 2]], {}, "outside"),
        ("rgb_to_hsv", [IMAGES], {"iargs": [1]}, "3 channels"),
        ("adjust_hue", [IMAGES, [0.1, 0.2]], {}, "one value"),
        ("draw_bounding_boxes", [IMAGES, WHOLE[None]], {}, "lists of boxes"),
        ("non_max_suppression", [WHOLE, [1.0], -1], {}, "cannot select -1"),
        ("non_max_suppression_v3", [WHOLE, [1.0, 2.0], 1], {}, "cannot have the scores"),
    ],
)
def test_bad_arguments(run, name, inputs, arguments, message):
    with pytest.raises(InvalidArgumentError, match=message):
        run(name, *inputs, **arguments)


@pytest.mark.parametrize("images", [IMAGES, IMAGES[:0]])
def test_a_huge_size_is_refused(run, images):
    with pytest.raises(LimitExceededError):
        run("image_resize", images, [2**40, 2])
