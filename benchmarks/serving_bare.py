"""What a request costs on a plain `grpc.server`, with no limits, queue, batching or metrics.

`python -m benchmarks.serving_bare MODEL` prints its address. It reads and writes the messages that
flatserve does, timings included, and runs the model on the same engine.
"""

import sys
from concurrent.futures import ThreadPoolExecutor

import grpc

import flatgraph
from flatgraph.formats.samediff.messages import read_request, write_result
from flatserve.endpoints import FLAT_SERVICES

THREADS = 4


def main(model: str) -> None:
    graph = flatgraph.load(model)
    executor = flatgraph.Executor(graph, threads=1)

    def infer(message: bytes, _context: grpc.ServicerContext) -> bytes:
        request = read_request(message)
        result = executor.run(dict(request.variables))
        return write_result(graph, graph.id, "1", result, request.omit_timings)

    methods = {"InferenceRequest": grpc.unary_unary_rpc_method_handler(infer)}
    handler = grpc.method_handlers_generic_handler(FLAT_SERVICES[0], methods)
    server = grpc.server(ThreadPoolExecutor(THREADS), [handler])
    port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    print(f"127.0.0.1:{port}", flush=True)
    server.wait_for_termination()


if __name__ == "__main__":
    main(sys.argv[1])
