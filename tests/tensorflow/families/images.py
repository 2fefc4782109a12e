import numpy as np
import tensorflow as tf

raw = tf.raw_ops
CORNERS = [{}, {"align_corners": True}, {"half_pixel_centers": True}]
KERNELS = "lanczos1 lanczos3 lanczos5 gaussian box triangle keyscubic mitchellcubic"


def calling(op, names, *settings, **fixed):
    """The op once for each of the settings. `names` are the inputs that are fed."""

    def function(*fed):
        inputs = dict(zip(names.split(), fed, strict=True))
        return [getattr(raw, op)(**inputs, **{**fixed, **each}) for each in settings or [{}]]

    return function


def resizes(rng):
    x = rng.random((1, 4, 5, 2), "f4")
    for op in ("ResizeBilinear", "ResizeNearestNeighbor", "ResizeBicubic", "ResizeArea"):
        settings = CORNERS[:2] if op == "ResizeArea" else CORNERS
        yield op, calling(op, "images", *settings, size=[7, 3]), x
        yield f"{op} bytes~1e-4", calling(op, "images", size=[1, 6]), (x * 255).astype("u1")
        yield f"{op} no images", calling(op, "images", size=[2, 2]), x[:0]
    kernels = [{"kernel_type": k, "antialias": i % 3 > 0} for i, k in enumerate(KERNELS.split())]
    placing = {"size": [6, 3], "scale": [1.3, 0.6], "translation": [1.2, -0.4]}
    yield "ScaleAndTranslate", calling("ScaleAndTranslate", "images", *kernels, **placing), x
    transforms = np.array(
        [[1.7, 0.4, -3.2, -0.6, 2.1, -2.3, 0.02, 0.01], [1, 0, -1.5, 0, 1, 0.5, -0.5, 0]], "f4"
    )
    fills = [{"fill_mode": mode} for mode in ("CONSTANT", "NEAREST", "REFLECT", "WRAP")]
    for how in ("NEAREST", "BILINEAR"):
        fixed = {"output_shape": [5, 6], "interpolation": how}
        warp = calling(
            "ImageProjectiveTransformV3", "images transforms", *fills, fill_value=7.0, **fixed
        )
        yield f"ImageProjectiveTransformV3 {how}", warp, rng.random((2, 4, 5, 1), "f4"), transforms
    warp = calling("ImageProjectiveTransformV2", "images transforms", **fixed)
    yield (
        "ImageProjectiveTransformV2",
        warp,
        rng.integers(0, 255, (2, 4, 5, 1), "u1"),
        transforms[1:],
    )


def colours(rng):
    x = rng.uniform(-0.4, 1.3, (2, 3, 4, 3)).astype("f4")
    x[0, 0] = [[0, 0, 0], [0.5, 0.5, 0.5], [1, 1, 0], [-0.1, -0.5, -0.2]]
    for op in ("RGBToHSV", "HSVToRGB"):
        yield op, calling(op, "images"), x
        yield f"{op} doubles", calling(op, "images"), x[1, 0].astype("f8")
    yield "AdjustHue", calling("AdjustHue", "images", {"delta": 0.3}, {"delta": -0.8}), x
    yield (
        "AdjustSaturation",
        calling("AdjustSaturation", "images", {"scale": 0.4}, {"scale": 3.0}),
        x,
    )
    yield "AdjustContrastv2", calling("AdjustContrastv2", "images", contrast_factor=1.7), x


def boxes(rng):
    corners = np.array([[0.1, 0.2, 0.8, 0.9], [0.9, 0.7, 0.2, 0.1], [-0.3, 0.4, 0.7, 1.4]], "f4")
    methods = {"extrapolation_value": 9.0}, {"method": "nearest"}, {"crop_size": [1, 1]}
    crop = calling("CropAndResize", "image boxes", *methods, box_ind=[1, 0, 1], crop_size=[3, 2])
    yield "CropAndResize", crop, rng.integers(0, 99, (2, 4, 5, 2), "i4"), corners
    for depth in (1, 3):
        canvas = np.zeros((1, 6, 7, depth), "f4"), corners[None]
        palette = rng.random((2, 4), "f4")
        yield f"DrawBoundingBoxes {depth}", calling("DrawBoundingBoxes", "images boxes"), *canvas
        yield (
            f"DrawBoundingBoxesV2 {depth}",
            calling("DrawBoundingBoxesV2", "images boxes", colors=palette),
            *canvas,
        )


def suppressions(rng):
    crowd = rng.uniform(-0.1, 1.1, (12, 4)).astype("f4"), rng.uniform(-0.3, 1, 12).astype("f4")
    # The second box overlaps the first by just the limit, and the last score is just the threshold.
    ties = np.array([[0, 0, 4, 1], [0, 0, 1, 1], [5, 5, 6, 6]], "f4"), np.array([1, 1, 0], "f4")
    usual = {"max_output_size": 9, "iou_threshold": 0.25}
    padded = {"pad_to_max_output_size": True}
    soft = [
        {"soft_nms_sigma": 0.0},
        {"soft_nms_sigma": 0.1, **padded},
        {"soft_nms_sigma": 0.5, "score_threshold": -1.0},
    ]
    versions = [
        calling("NonMaxSuppression", "boxes scores", **usual),
        calling("NonMaxSuppressionV2", "boxes scores", {}, {"max_output_size": 2}, **usual),
        calling("NonMaxSuppressionV3", "boxes scores", score_threshold=0.0, **usual),
        calling("NonMaxSuppressionV4", "boxes scores", {}, padded, score_threshold=0.0, **usual),
        calling("NonMaxSuppressionV5", "boxes scores", *soft, score_threshold=0.0, **usual),
    ]
    for name, given in {"crowd": crowd, "ties": ties, "none": [x[:0] for x in ties]}.items():
        yield f"NonMaxSuppression {name}", lambda *fed: [each(*fed) for each in versions], *given
    limits = {"max_output_size": 9, "overlap_threshold": 0.5, "score_threshold": 0.0}
    by_table = calling("NonMaxSuppressionWithOverlaps", "overlaps scores", **limits)
    yield (
        "NonMaxSuppressionWithOverlaps",
        by_table,
        rng.integers(0, 4, (12, 12)).astype("f4") / 4,
        crowd[1],
    )
    combined = calling(
        "CombinedNonMaxSuppression",
        "boxes scores",
        {},
        {"pad_per_class": True, "clip_boxes": False},
        {"max_total_size": 3},
        max_output_size_per_class=2,
        max_total_size=8,
        iou_threshold=0.1,
        score_threshold=0.4,
    )
    for shared in (1, 3):
        given = rng.uniform(-0.2, 1.2, (2, 6, shared, 4)).astype("f4"), rng.random((2, 6, 3), "f4")
        yield f"CombinedNonMaxSuppression {shared}", combined, *given


def cases(rng):
    for group in (resizes, colours, boxes, suppressions):
        yield from group(rng)
