import asyncio
import threading
import time
from dataclasses import replace

import grpc
import numpy as np
import pytest

import flatgraph
import flatserve
from flatgraph.formats.samediff.messages import write_request
from flatserve.endpoints import MANAGEMENT_SERVICE
from flatserve.limits import Limits
from flatserve.management_messages import read_profile, write_profile
from flatserve.protos import management_pb2 as pb
from flatserve.serving.access import Right, Security
from tests.support import models, onnx_texts

INPUTS = {"in": models.X}


def untimed(profile):
    times = dict.fromkeys(("nanoseconds", "least_nanoseconds", "most_nanoseconds"), 0)
    nodes = tuple(replace(node, **times) for node in profile.nodes)
    return replace(profile, nodes=nodes, run_nanoseconds=len(profile.run_nanoseconds))


@pytest.mark.parametrize("example", ["nested loops", "growing", "branches True False"])
def test_a_server_finds_what_the_library_does(client, example):
    model, inputs = onnx_texts.EXAMPLES[example]
    client.register(model, "m")
    local = flatgraph.Executor(flatgraph.load(model), 2).profile(inputs, runs=2)
    assert untimed(client.profile("m", inputs, runs=2)) == untimed(local)
    assert read_profile(write_profile(local)) == local


def test_outputs_are_the_graphs_defaults_or_those_asked_for(server, client):
    client.register(models.trained(), "m", outputs=["logits"])
    assert [value.name for value in client.profile("m", INPUTS, runs=1).outputs] == ["logits"]

    async def ask():
        async with flatserve.AsyncClient(server.address) as other:
            return await other.profile("m", INPUTS, ["product"], runs=1)

    assert [node.op for node in asyncio.run(ask()).nodes] == ["matmul"]


def test_a_name_that_is_not_utf_8_is_sent_as_escapes():
    profile = flatgraph.Executor(flatgraph.load(models.trained())).profile(INPUTS, runs=1)
    odd = replace(profile, nodes=(replace(profile.nodes[0], name="a\udcff"),))
    assert read_profile(write_profile(odd)).nodes[0].name == "a\\udcff"


def test_a_sealed_graph_refuses(client):
    client.register(models.trained(), "m", seal=True)
    with pytest.raises(flatserve.PermissionDeniedError, match="sealed"):
        client.profile("m", INPUTS)


def test_it_needs_the_right_to_infer(start):
    server, stranger = start(security=Security({Right.ADMIN: ["a"], Right.INFER: ["i"]}))
    with flatserve.Client(server.address, token="a") as admin:
        admin.register(models.trained(), "m")
    with flatserve.Client(server.address, token="i") as user:
        assert len(user.profile("m", INPUTS, runs=2).run_nanoseconds) == 2
    with pytest.raises(flatserve.UnauthenticatedError):
        stranger.profile("m", INPUTS)


def test_all_its_runs_together_have_the_limit_of_one(start):
    server, client = start(limits=Limits(max_run_seconds=1))
    client.register(models.endless_graph(), "m")
    with pytest.raises(flatgraph.DeadlineExceededError, match="--max-run-seconds"):
        client.profile("m", {"in": np.float32(1)})
    assert server.scheduler.running == 0


def test_it_queues_like_a_request(start):
    server, client = start(limits=Limits(max_running=1, max_queue=0))
    client.register(models.endless_graph(), "m")
    usage = server.scheduler

    def hold(other):
        with pytest.raises(flatgraph.Error):
            other.profile("m", {"in": np.float32(1)})

    with flatserve.Client(server.address, retries=0) as other:
        holder = threading.Thread(target=hold, args=[other])
        holder.start()
        while not usage.running and holder.is_alive():
            time.sleep(0.01)
        for call in (client.infer, client.profile):
            with pytest.raises(flatgraph.LimitExceededError, match="overloaded"):
                call("m", {"in": np.float32(0)})
    holder.join()
    end = time.monotonic() + 30
    while usage.running and time.monotonic() < end:  # the caller has gone, which stops its run
        time.sleep(0.01)
    assert client.profile("m", {"in": np.float32(0)}, runs=1).outputs[0].name == "out"


def test_bad_requests(client, channel):
    client.register(models.trained(), "m")
    with pytest.raises(flatserve.NotFoundError):
        client.profile("other", INPUTS)
    with pytest.raises(flatgraph.InvalidArgumentError, match="no value was given"):
        client.profile("m")
    with pytest.raises(flatgraph.InvalidArgumentError, match="runs must be"):
        client.profile("m", INPUTS, runs=-1)
    request = write_request("m", INPUTS, (), False)
    too_many = pb.ProfileRequest(request=request, runs=2**32 - 1).SerializeToString()
    for message in (b"", b"\xff", too_many):
        with pytest.raises(grpc.RpcError) as refusal:
            channel.unary_unary(f"/{MANAGEMENT_SERVICE}/Profile")(message)
        assert refusal.value.code() == grpc.StatusCode.INVALID_ARGUMENT
