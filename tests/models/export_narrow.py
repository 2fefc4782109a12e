"""Makes MiniLM's half and 4-bit files as the hub's were made: `python export_narrow.py FOLDER`.

ONNX Runtime's quantisers need onnx-ir, so it runs in Optimum's environment.
"""

import logging
import os
import sys
from pathlib import Path

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # before ONNX Runtime is imported

import onnx
from huggingface_hub import hf_hub_download
from onnxruntime.quantization import QuantFormat
from onnxruntime.quantization.matmul_bnb4_quantizer import MatMulBnb4Quantizer
from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer
from onnxruntime.transformers.float16 import convert_float_to_float16


def halved(model):
    return convert_float_to_float16(model, keep_io_types=True, disable_shape_infer=True)


def in_blocks(model, **options):
    quantiser = MatMulNBitsQuantizer(model, block_size=32, is_symmetric=True, **options)
    quantiser.process()
    return quantiser.model.model


def in_nf4(model):
    quantiser = MatMulBnb4Quantizer(model, MatMulBnb4Quantizer.NF4, block_size=64)
    quantiser.process()
    return quantiser.model.model


def with_int4(model):
    model = onnx.version_converter.convert_version(model, 21)
    model.ir_version = 10
    return model


VARIANTS = {
    "fp16": halved,
    "q4": in_blocks,
    "q4f16": lambda model: halved(in_blocks(model)),
    "bnb4": in_nf4,
    # As onnxruntime-genai does it: the embeddings too, and 8-bit activations.
    "int4": lambda model: in_blocks(
        with_int4(model), accuracy_level=4, op_types_to_quantize=("MatMul", "Gather")
    ),
    "qdq4": lambda model: in_blocks(with_int4(model), quant_format=QuantFormat.QDQ),
}


def main(folder):
    logging.disable(logging.INFO)
    folder.mkdir(parents=True, exist_ok=True)
    original = hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    for name, convert in VARIANTS.items():
        if not (path := folder / f"minilm-{name}.onnx").exists():
            onnx.save(convert(onnx.load(original)), path)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
