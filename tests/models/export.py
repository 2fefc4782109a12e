"""Exports models from the hub with PyTorch, as its users do: `python export.py FOLDER`.

It runs in an environment of its own, because nothing else needs PyTorch.
"""

import sys
from pathlib import Path

import torch
import transformers as hub


class Logits(torch.nn.Module):
    def __init__(self, model, names, **options):
        super().__init__()
        self.model, self.names, self.options = model, names, options

    def forward(self, *inputs):
        return self.model(**dict(zip(self.names, inputs, strict=True)), **self.options).logits


def export(path, model, inputs, *, dynamo=True, open_sides=False, **options):
    axes = {0: "batch", 1: "length"} if "input_ids" in inputs else {0: "batch"}
    if open_sides:
        axes |= {2: "height", 3: "width"}
    if dynamo:
        varying = {"dynamic_shapes": ((axes,) * len(inputs),)}
    else:
        varying = {"dynamic_axes": dict.fromkeys(inputs, axes), "opset_version": 17}
    torch.onnx.export(
        Logits(model, list(inputs), **options).eval(),
        tuple(inputs.values()),
        path,
        input_names=list(inputs),
        output_names=["logits"],
        dynamo=dynamo,
        **varying,
    )


def mobilenet():
    """Random weights, with the statistics that keep its activations of an ordinary size."""
    model = hub.MobileNetV2ForImageClassification(
        hub.MobileNetV2Config(num_labels=1000, tf_padding=False)
    )
    for module in model.modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            module.momentum = None
    with torch.no_grad():
        model.train()(torch.randn(8, 3, 224, 224))
    return model


def main(folder):
    torch.manual_seed(0)
    image = {"pixel_values": torch.randn(2, 3, 224, 224)}
    text = {name: torch.ones(2, 9, dtype=torch.long) for name in ("input_ids", "attention_mask")}
    classifier, writer = hub.AutoModelForImageClassification, hub.AutoModelForCausalLM
    models = {
        "resnet18": (lambda: classifier.from_pretrained("timm/resnet18.a1_in1k"), image, {}),
        "resnet18-open": (
            lambda: classifier.from_pretrained("timm/resnet18.a1_in1k"),
            image,
            {"dynamo": False, "open_sides": True},
        ),
        "resnet50": (
            lambda: classifier.from_pretrained("microsoft/resnet-50"),
            image,
            {"dynamo": False},
        ),
        "mobilenet": (mobilenet, image, {"dynamo": False}),
        "vit": (lambda: classifier.from_pretrained("google/vit-base-patch16-224"), image, {}),
        "distilgpt2": (
            lambda: writer.from_pretrained("distilbert/distilgpt2"),
            text,
            {"use_cache": False},
        ),
    }
    folder.mkdir(parents=True, exist_ok=True)
    for name, (make, inputs, options) in models.items():
        if not (folder / f"{name}.onnx").exists():
            export(folder / f"{name}.onnx", make(), inputs, **options)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
