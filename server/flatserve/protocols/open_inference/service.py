"""What each call does, whichever transport it came by. Descriptions are as HTTP's JSON has them."""

import importlib.metadata
from typing import Any, TypeAlias

from flatgraph import InvalidArgumentError
from flatgraph.formats.samediff.messages import FlatRequest
from flatserve.errors import NotFoundError, UnavailableError
from flatserve.graphs.control import Control
from flatserve.graphs.manager import Manager
from flatserve.graphs.options import ServingOptions
from flatserve.graphs.registry import ServedGraph
from flatserve.protocols.open_inference.messages import InferRequest, Parameters, Reply, reply_to
from flatserve.protocols.open_inference.signatures import Tensor, signature_of
from flatserve.protocols.open_inference.uploads import upload_in
from flatserve.protos import inference_pb2 as pb
from flatserve.serving.inference import Inference
from flatserve.serving.request import Call
from flatserve.serving.scheduler import Caller

Description: TypeAlias = dict[str, Any]

_NAME = "flatserve"
_EXTENSIONS = ("binary_tensor_data", "classification", "model_configuration", "model_repository")
_CONFIG_TYPES = {"BYTES": "STRING", "": "INVALID"}
_FORMATS = {number: name for name, number in pb.ModelInput.Format.items()}


class OpenInference:
    def __init__(self, manager: Manager, control: Control, inference: Inference) -> None:
        self._manager, self._control, self._inference = manager, control, inference

    def find(self, name: str, version: str, call: Call) -> ServedGraph:
        served = self._manager.find(name, version)
        call.series = served.metrics
        return served

    def is_ready(self, name: str, version: str, call: Call) -> bool:
        try:
            self.find(name, version, call)
        except (NotFoundError, UnavailableError):
            return False
        return True

    def infer(
        self, served: ServedGraph, request: InferRequest, size: int, timeout: float, caller: Caller
    ) -> Reply:
        """`size` is that of its message, and `timeout` the transport's own."""
        name, outputs = served.options.name, tuple(request.outputs)
        asked = FlatRequest(0, name, "", [*request.inputs], outputs, None, None, False)
        size = max(size, sum(array.nbytes for _, array in request.inputs))
        result = self._inference.run(served, asked, size, min(timeout, request.timeout), caller)
        return reply_to(request, name, served.version, result, served.options.config.labels)

    def server_metadata(self) -> Description:
        version = importlib.metadata.version(_NAME)
        return {"name": _NAME, "version": version, "extensions": _EXTENSIONS}

    def model_metadata(self, served: ServedGraph) -> Description:
        def described(tensor: Tensor) -> Description:
            return {"name": tensor.name, "datatype": tensor.datatype, "shape": tensor.shape}

        inputs, outputs = signature_of(served)
        return {
            "name": served.options.name,
            "versions": [served.version],
            "platform": _NAME,
            "inputs": [described(tensor) for tensor in inputs if not tensor.is_optional],
            "outputs": [described(tensor) for tensor in outputs],
        }

    def model_config(self, served: ServedGraph) -> Description:
        inputs, outputs = signature_of(served)
        stated = served.options.config.message
        formats = {each.name: _FORMATS.get(each.format) for each in stated.input}
        label_files = {each.name: each.label_filename for each in stated.output}
        has_batch_axis = all(len(t.shape) > 1 and t.shape[0] < 0 for t in (*inputs, *outputs))
        max_batch_size = stated.max_batch_size if has_batch_axis else 0

        def described(tensor: Tensor) -> Description:
            data_type = f"TYPE_{_CONFIG_TYPES.get(tensor.datatype, tensor.datatype)}"
            dims = tensor.shape[1:] if max_batch_size else tensor.shape
            return {"name": tensor.name, "data_type": data_type, "dims": dims}

        def as_input(tensor: Tensor) -> Description:
            layout = formats.get(tensor.name) or "FORMAT_NONE"
            return described(tensor) | {"format": layout, "optional": tensor.is_optional}

        def as_output(tensor: Tensor) -> Description:
            file = label_files.get(tensor.name)
            return described(tensor) | ({"label_filename": file} if file else {})

        return {
            "name": served.options.name,
            "platform": _NAME,
            "backend": _NAME,
            "max_batch_size": max_batch_size,
            "input": [as_input(tensor) for tensor in inputs],
            "output": [as_output(tensor) for tensor in outputs],
        }

    def index(self, only_ready: bool) -> list[Description]:
        return [
            {
                "name": info.name,
                "version": info.version or info.failed_version,
                "state": "READY" if info.version else "UNAVAILABLE",
                "reason": f"version {info.failed_version} failed: {info.error}"
                if info.version and info.failed_version
                else info.error,
            }
            for info in self._manager.registry.describe_all()
            if info.version or not only_ready
        ]

    def load(self, name: str, parameters: Parameters, caller: Caller, call: Call) -> None:
        if not name:
            raise InvalidArgumentError("the request names no model")
        upload = upload_in(parameters)
        if upload is None:
            served = self._control.load(name)
        else:
            data, config = upload
            options = ServingOptions(name, outputs=config.outputs, config=config)
            served = self._manager.upload(len(data), lambda: data, options, True, caller)
            config.log_ignored(name)
        call.series = served.metrics

    def unload(self, name: str) -> None:
        self._control.unload(name)
