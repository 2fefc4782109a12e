"""Each engine's ordinary Python call on an ONNX model. All give a list of arrays."""

import sys
from collections.abc import Callable
from pathlib import Path

Model = Path | bytes
Call = Callable[[], list]


def ours(model: Model, inputs: dict, threads: int, precision: str = "float32") -> Call:
    import flatgraph

    executor = flatgraph.Executor(flatgraph.load(model), threads, precision=precision)
    return lambda: [*executor.run(inputs).values()]


def onnx_runtime_session(model: Model, threads: int):
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, 3
    return onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])


def onnx_runtime(model: Model, inputs: dict, threads: int) -> Call:
    session = onnx_runtime_session(model, threads)
    return lambda: session.run(None, inputs)


def openvino(model: Model, inputs: dict, threads: int, precision: str = "float32") -> Call:
    """It is given the shapes beforehand, which is its best case."""
    # Its converter, which is imported with it, would start telemetry.
    sys.modules["openvino.tools.ovc"] = sys.modules["openvino_telemetry"] = None
    import openvino

    core = openvino.Core()
    network = core.read_model(model)
    network.reshape({name: openvino.PartialShape(list(x.shape)) for name, x in inputs.items()})
    settings = {
        "INFERENCE_PRECISION_HINT": {"float32": "f32", "bfloat16": "bf16"}[precision],
        "INFERENCE_NUM_THREADS": threads,
        "PERFORMANCE_HINT": "LATENCY",
        "ENABLE_CPU_PINNING": False,
        "ENABLE_HYPER_THREADING": True,  # or a virtual machine's two cores may count as one
    }
    request = core.compile_model(network, "CPU", settings).create_infer_request()
    return lambda: [*request.infer(inputs).values()]
