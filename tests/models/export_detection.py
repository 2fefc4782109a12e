"""Exports torchvision's detectors and a segmenter: `python export_detection.py FOLDER`.

Their weights are random. The heads are scaled so that, as in a trained model, the number of
candidates differs from class to class and from image to image, and may be 0 or 1.
"""

import sys
from pathlib import Path

import torch
from torchvision.models import detection, segmentation


def images(count, height, width):
    """Smooth patches under noise. `tests.support.detection.picture` draws the same kind."""
    patches = torch.nn.functional.interpolate(torch.rand(count, 3, 8, 8), (height, width))
    return 0.8 * patches + 0.2 * torch.rand(count, 3, height, width)


def calibrated(model, batch):
    """With the statistics that keep its activations of an ordinary size."""
    model.eval()
    norms = [m for m in model.modules() if isinstance(m, torch.nn.BatchNorm2d)]
    for norm in norms:
        norm.train().momentum = None
        # With half its units off, a random network would magnify rounding from layer to layer.
        norm.bias.fill_(1.0)
    model(batch)
    return model.eval()


def rescale(model, batch, layer, spread, bias=0.0):
    """Gives the layer's results this standard deviation about `bias`, for each channel."""
    seen = []
    hook = layer.register_forward_hook(lambda _, __, y: seen.append(y.transpose(0, 1).flatten(1)))
    model(batch)
    hook.remove()
    results = torch.cat(seen, 1)
    means = results.mean(1)
    scale = spread / (results - means[:, None]).std()
    layer.weight *= scale
    layer.bias.copy_((layer.bias - means) * scale + bias)


def class_biases(background, spread):
    """Some classes are far commoner than others."""
    return torch.cat([torch.tensor([background]), spread * torch.randn(90)])


def ssdlite():
    batch = images(4, 320, 320)
    model = calibrated(detection.ssdlite320_mobilenet_v3_large(weights_backbone=None), batch)
    biases = class_biases(10.5, 1.5).repeat(6)  # for each anchor
    for level in model.head.classification_head.module_list:
        rescale(model, batch, level[1], 1.0, biases)
    for level in model.head.regression_head.module_list:
        rescale(model, batch, level[1], 1.0)
    return model, [batch[0]], ["boxes", "scores", "labels"], {1: "height", 2: "width"}


def faster_rcnn():
    batch = images(2, 320, 416)
    make = detection.fasterrcnn_mobilenet_v3_large_320_fpn
    model = calibrated(make(weights_backbone=None), batch)
    rescale(model, batch, model.rpn.head.cls_logits, 2.0, -5.0)
    rescale(model, batch, model.rpn.head.bbox_pred, 0.3)
    rescale(model, batch, model.roi_heads.box_predictor.cls_score, 1.5, class_biases(6.5, 1.0))
    rescale(model, batch, model.roi_heads.box_predictor.bbox_pred, 1.0)
    return model, [batch[0]], ["boxes", "labels", "scores"], {1: "height", 2: "width"}


def deeplab():
    batch = images(4, 224, 224)
    model = calibrated(segmentation.deeplabv3_mobilenet_v3_large(weights_backbone=None), batch)
    return model, batch[:1], ["out"], {2: "height", 3: "width"}


def main(folder):
    folder.mkdir(parents=True, exist_ok=True)
    for name, make in {"ssdlite": ssdlite, "fasterrcnn": faster_rcnn, "deeplabv3": deeplab}.items():
        if not (path := folder / f"{name}.onnx").exists():
            torch.manual_seed(0)
            with torch.no_grad():
                model, example, outputs, axes = make()
            torch.onnx.export(
                model,
                (example,),
                path,
                input_names=["image"],
                output_names=outputs,
                dynamic_axes={"image": axes},
                opset_version=17,
                dynamo=False,
            )


if __name__ == "__main__":
    main(Path(sys.argv[1]))
