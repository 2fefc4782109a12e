"""The ServingRuntime's container, on what KServe's storage initializer leaves at /mnt/models."""

import json
import shutil
import subprocess

import click
import kubernetes_validate
import numpy as np
import onnx
import pytest
import yaml
from onnx import helper

import flatgraph
from flatserve import Client
from flatserve.cli import late_paths
from flatserve.cli.settings import security_from
from flatserve.serving.access import Right
from tests.deploy.launching import announced, running
from tests.deploy.pods import Pod
from tests.deploy.tools import DOCKER, get, json_request, sandbox
from tests.support.models import B, W, X, predicted, trained
from tests.support.onnx_models import model_of
from tests.support.processes import FLATSERVE
from tests.tensorflow.test_saved_models import MODELS, answer

NAME = "my-service"
RUNTIME = yaml.safe_load((DOCKER / "kserve/runtime.yaml").read_text().replace("{{.Name}}", NAME))


def samediff_file(folder):
    (folder / "dense.fb").write_bytes(trained())
    return {"in": X}, {"out": predicted()}


def onnx_in_tritons_layout(folder):
    nodes = [
        helper.make_node("Gemm", ["in", "w", "b"], ["y"]),
        helper.make_node("Relu", ["y"], ["out"]),
    ]
    (folder / "theirs/1").mkdir(parents=True)
    (folder / "theirs/config.pbtxt").write_text('name: "theirs"')
    onnx.save(model_of(nodes, {"in": X}, ["out"], {"w": W, "b": B}), folder / "theirs/1/model.onnx")
    return {"in": X}, {"out": predicted()}


def tensorflow_versions(folder):
    shutil.copytree(MODELS / "version_1", folder / "0001")
    return answer("version_1")


@pytest.fixture
def pod(tmp_path):
    pod = Pod(RUNTIME["spec"], tmp_path)
    pod.path("/mnt/models").mkdir(parents=True)
    return pod


@pytest.mark.parametrize("download", [samediff_file, onnx_in_tritons_layout, tensorflow_versions])
def test_it_serves_the_model_under_the_inference_services_name(pod, download):
    inputs, expected = download(pod.path("/mnt/models"))
    with pod.started():
        assert pod.probe("readiness") == 200
        url = f"http://{pod.http_address}/v2/models/{NAME}/infer"
        reply = json.loads(get(url, data=json_request(inputs, expected)))
    assert reply["model_name"] == NAME
    outputs = {one["name"]: np.reshape(one["data"], one["shape"]) for one in reply["outputs"]}
    assert outputs.keys() == expected.keys()
    for name, value in expected.items():
        np.testing.assert_allclose(outputs[name], value, 1e-5, 1e-6)


def test_it_waits_for_the_link_that_a_modelcar_makes(pod, tmp_path):
    link = pod.path("/mnt/models")
    samediff_file(link)
    link.rename(tmp_path / "image")
    pod.variables["MODEL_INIT_MODE"] = "async"
    command = *FLATSERVE, *pod.arguments, "--host=127.0.0.1", "--port=0", "--http-port=0"
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with running(*command, "--drain-delay=0", env=pod.variables, **pipes) as server:
        assert server.stderr.readline().startswith("Waiting for")
        link.symlink_to(tmp_path / "image")
        with Client(announced(server)[0]) as client:
            np.testing.assert_allclose(client.infer(NAME, {"in": X})["out"], predicted(), 1e-5)


def test_external_data_is_read_from_a_modelcars_own_files(tmp_path):
    image, mount, link = tmp_path / "image", tmp_path / "models", tmp_path / "link"
    image.mkdir()
    mount.mkdir()
    model = model_of([helper.make_node("MatMul", ["in", "w"], ["y"])], {"in": X}, ["y"], {"w": W})
    onnx.save(model, image / "m.onnx", save_as_external_data=True, location="w", size_threshold=0)
    modelcar = *sandbox("10001:10001"), "--ro-bind", image, mount, "sh", "-c", "echo $$; exec cat"
    with running(*modelcar, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as sidecar:
        link.symlink_to(f"/proc/{int(sidecar.stdout.readline())}/root{mount}")
        result = flatgraph.Executor(flatgraph.load(link / "m.onnx"), backend="reference").run(
            {"in": X}
        )
        np.testing.assert_allclose(result["y"], X @ W, 1e-5)
        (image / "w").rename(tmp_path / "outside")
        (image / "w").symlink_to(tmp_path / "outside")
        with pytest.raises(flatgraph.InvalidArgumentError, match="is a link"):
            flatgraph.load(link / "m.onnx")


def test_a_path_that_never_comes_is_an_error(pod, monkeypatch):
    pod.path("/mnt/models").rmdir()
    with pytest.raises(click.BadParameter, match="does not exist"):
        pod.settings(monkeypatch)
    pod.variables["MODEL_INIT_MODE"] = "async"
    monkeypatch.setattr(late_paths, "TIMEOUT_SECONDS", 0.2)
    with pytest.raises(click.BadParameter, match=r"did not appear within 0\.2 s"):
        pod.settings(monkeypatch)


def test_it_is_not_ready_if_no_version_loads(pod):
    pod.path("/mnt/models/1").mkdir()
    pod.path("/mnt/models/1/model.onnx").write_bytes(b"not a model")
    with pod.started():
        assert pod.probe("readiness") >= 400


def test_its_settings_beat_the_images_and_the_service_links(pod, monkeypatch):
    settings = pod.settings(monkeypatch)
    assert settings["http_port"] == pod.container["readinessProbe"]["httpGet"]["port"] == 8080
    assert (settings["host"], settings["store"]) == ("::", None)
    assert security_from(settings).access_on(settings["host"]).open == {Right.INFER, Right.METRICS}
    assert settings["drain_delay"] + settings["drain_seconds"] < 30


def test_its_container_and_volumes_fit_a_pods_schema():
    spec = {part: RUNTIME["spec"][part] for part in ("containers", "volumes")}
    pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": NAME}, "spec": spec}
    kubernetes_validate.validate(pod, kubernetes_validate.utils.latest_version(), strict=True)
