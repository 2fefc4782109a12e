"""A refusal for size names the option that sets the limit, though gRPC makes it."""

import numpy as np
import pytest

from flatgraph import LimitExceededError
from flatserve.limits import Limits
from tests.support.models import X, marked_graph, trained

LARGE = {"in": np.zeros((2**14, X.shape[1]), np.float32)}
CALLS = {
    "infer": lambda client: client.infer("g", LARGE),
    "stream": lambda client: list(client.stream("g", [{"in": X}, LARGE])),
    "profile": lambda client: client.profile("g", LARGE),
    "register": lambda client: client.register(marked_graph(1, 2**20), "large"),
}


@pytest.mark.parametrize("call", CALLS)
def test_it_names_the_option_and_the_limit(start, connect, call):
    server, admin = start(limits=Limits(max_message=50_000))
    admin.register(trained(), "g")
    with pytest.raises(LimitExceededError, match=r"limit of 50000 bytes \(--max-message\)"):
        CALLS[call](connect(server.address))
