"""The servers that we are measured beside: Triton, MLServer and a bare `grpc.server`.

The first two serve the MLP with NumPy, each in an environment of its own. They install themselves
under build/peers, or the folder that SERVING_PEERS names.
"""

import json
import os
import shutil
import socket
import subprocess
import sys
import sysconfig
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import grpc
import numpy as np
import psutil

from tests.support.models import ROOT

INFER = "/inference.GRPCInferenceService/ModelInfer"
_MODEL_READY = "/inference.GRPCInferenceService/ModelReady"
_HOST = "127.0.0.1"
_START_SECONDS = 90
_REQUIREMENTS = {
    # With NumPy 2, Triton's Python backend answers with empty tensors.
    "triton": ("nvidia-pytriton==0.7.0", "numpy<2"),
    # These two must be of one version, and pip finds no such pair by itself.
    "mlserver": (
        "mlserver==1.7.1",
        "uvloop<0.22",
        "opentelemetry-instrumentation-fastapi==0.67b1",
        "opentelemetry-instrumentation-grpc==0.67b1",
    ),
}
VERSIONS = "Triton 2.51.0 (the Python backend, from nvidia-pytriton 0.7.0), MLServer 1.7.1"

_FORWARD = """
import os
import numpy as np

W1, B1, W2, B2 = np.load(os.environ["MLP_WEIGHTS"]).values()

def forward(x):
    logits = np.maximum(x @ W1 + B1, 0) @ W2 + B2
    powers = np.exp(logits - logits.max(1, keepdims=True))
    return powers / powers.sum(1, keepdims=True)
"""
_TRITON_MODEL = """
import triton_python_backend_utils as triton

class TritonPythonModel:
    def execute(self, requests):
        rows = [triton.get_input_tensor_by_name(r, "in").as_numpy() for r in requests]
        y = forward(rows[0] if len(rows) == 1 else np.concatenate(rows))
        return [
            triton.InferenceResponse([triton.Tensor("out", y[i : i + 1])]) for i in range(len(y))
        ]
"""
_TRITON_CONFIG = """
backend: "python"
max_batch_size: 16
input [{name: "in", data_type: TYPE_FP32, dims: [784]}]
output [{name: "out", data_type: TYPE_FP32, dims: [10]}]
instance_group [{count: 1, kind: KIND_CPU}]
"""
_MLSERVER_MODEL = """
from mlserver import MLModel
from mlserver.codecs import NumpyCodec
from mlserver.types import InferenceResponse

class Mlp(MLModel):
    async def predict(self, payload):
        y = forward(NumpyCodec.decode_input(payload.inputs[0]))
        return InferenceResponse(model_name=self.name, outputs=[NumpyCodec.encode_output("out", y)])
"""


class Peer(NamedTuple):
    address: str
    pid: int

    def cpu_seconds(self) -> float:
        """Of every thread, in the server's process and in those that it started."""
        parent = psutil.Process(self.pid)
        return sum(sum(each.cpu_times()[:4]) for each in (parent, *parent.children(recursive=True)))


def request(model: str, x: np.ndarray) -> bytes:
    """A KServe v2 ModelInferRequest with one raw float32 input."""
    tensor = _field(1, b"in") + _field(2, b"FP32") + _field(3, b"".join(map(_varint, x.shape)))
    return _field(1, model.encode()) + _field(5, tensor) + _field(7, x.tobytes())


def installed(peer: str) -> Path:
    home = Path(os.environ.get("SERVING_PEERS", ROOT / "build" / "peers"), peer).absolute()
    if not (home / ".installed").exists():
        print(f"Installing {peer} in {home}", file=sys.stderr)
        subprocess.run([sys.executable, "-m", "venv", home], check=True)
        subprocess.run([home / "bin/pip", "install", "--quiet", *_REQUIREMENTS[peer]], check=True)
        (home / ".installed").touch()
    return home


@contextmanager
def triton(folder: Path, weights: Path, launcher: Sequence[str]) -> Iterator[Peer]:
    """Serves `mlp`, and `batched` with dynamic batching of the requests that are waiting."""
    home, python = installed("triton"), sysconfig.get_python_version()
    packages = home / f"lib/python{python}/site-packages"
    server, backend = packages / "pytriton/tritonserver", folder / "backends/python"
    shutil.copytree(server / "backends/python", backend)
    shutil.copytree(server / "python_backend_stubs" / python, backend, dirs_exist_ok=True)
    for name, batching in (("mlp", ""), ("batched", "dynamic_batching {}")):
        (folder / "models" / name / "1").mkdir(parents=True)
        (folder / "models" / name / "1/model.py").write_text(_FORWARD + _TRITON_MODEL)
        (folder / "models" / name / "config.pbtxt").write_text(_TRITON_CONFIG + batching)
    port, metrics_port = _free_ports(2)
    command = [
        *launcher,
        server / "bin/tritonserver",
        f"--model-repository={folder / 'models'}",
        f"--backend-directory={backend.parent}",
        "--allow-http=false",
        f"--grpc-address={_HOST}",
        f"--grpc-port={port}",
        f"--metrics-address={_HOST}",
        f"--metrics-port={metrics_port}",
    ]
    environment = {
        "PATH": f"{home / 'bin'}:{os.environ['PATH']}",
        "PYTHONPATH": str(packages),
        "LD_LIBRARY_PATH": f"{packages}/nvidia_pytriton.libs:{sysconfig.get_config_var('LIBDIR')}",
    }
    with _running(command, folder, weights, port, environment) as peer:
        yield peer


@contextmanager
def mlserver(folder: Path, weights: Path, launcher: Sequence[str]) -> Iterator[Peer]:
    """Without its worker process, which makes it about three times as fast on one core."""
    port, http_port, metrics_port = _free_ports(3)
    settings = {
        "host": _HOST,
        "grpc_port": port,
        "http_port": http_port,
        "metrics_port": metrics_port,
        "debug": False,
        "parallel_workers": 0,
    }
    folder.mkdir()
    (folder / "settings.json").write_text(json.dumps(settings))
    (folder / "model-settings.json").write_text('{"name": "mlp", "implementation": "model.Mlp"}')
    (folder / "model.py").write_text(_FORWARD + _MLSERVER_MODEL)
    command = [*launcher, installed("mlserver") / "bin/mlserver", "start", folder]
    with _running(command, folder, weights, port, {"PYTHONPATH": ""}) as peer:
        yield peer


@contextmanager
def bare(model: Path, launcher: Sequence[str]) -> Iterator[Peer]:
    command = [*launcher, sys.executable, "-m", "benchmarks.serving_bare", model]
    with subprocess.Popen(command, cwd=ROOT, stdout=subprocess.PIPE, text=True) as peer:
        try:
            if not (address := peer.stdout.readline().strip()):
                raise RuntimeError("the bare server did not start")
            yield Peer(address, peer.pid)
        finally:
            peer.terminate()


@contextmanager
def _running(
    command: list[str | Path], folder: Path, weights: Path, port: int, environment: dict[str, str]
) -> Iterator[Peer]:
    variables = {**os.environ, "MLP_WEIGHTS": str(weights), **environment}
    log, address = folder / "log", f"{_HOST}:{port}"
    with (
        log.open("w") as output,
        subprocess.Popen(command, cwd=folder, env=variables, stdout=output, stderr=output) as peer,
    ):
        try:
            give_up = time.monotonic() + _START_SECONDS
            while not _is_ready(address):
                if peer.poll() is not None or time.monotonic() > give_up:
                    raise RuntimeError(f"{folder.name} did not start:\n{log.read_text()}")
                time.sleep(0.2)
            yield Peer(address, peer.pid)
        finally:
            peer.terminate()


def _is_ready(address: str) -> bool:
    with grpc.insecure_channel(address, [("grpc.enable_http_proxy", 0)]) as channel:
        try:
            return channel.unary_unary(_MODEL_READY)(_field(1, b"mlp"), 5) == b"\x08\x01"
        except grpc.RpcError:
            return False


def _free_ports(count: int) -> list[int]:
    listeners = [socket.create_server((_HOST, 0)) for _ in range(count)]
    ports = [listener.getsockname()[1] for listener in listeners]
    for listener in listeners:
        listener.close()
    return ports


def _field(number: int, content: bytes) -> bytes:
    return _varint(number << 3 | 2) + _varint(len(content)) + content


def _varint(value: int) -> bytes:
    return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + _varint(value >> 7)
