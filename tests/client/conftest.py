import asyncio
import inspect
from contextlib import ExitStack

import pytest

from flatserve import AsyncClient, Client
from tests.support.mock_servers import MockServer


class Driven:
    """An AsyncClient that is called like a Client, so that each test covers both."""

    def __init__(self, runner, *arguments, **options):
        self._runner, self._client = runner, AsyncClient(*arguments, **options)

    def __getattr__(self, name):
        def call(*arguments, **options):
            made = getattr(self._client, name)(*arguments, **options)
            return self._each(made) if inspect.isasyncgen(made) else self._runner.run(made)

        return call

    def _each(self, results):
        async def step():
            return await anext(results, None)

        async def close():
            await results.aclose()

        try:
            while (result := self._runner.run(step())) is not None:
                yield result
        finally:
            self._runner.run(close())


@pytest.fixture(params=["blocking", "asyncio"])
def connect(request):
    with ExitStack() as stack:
        runner = stack.enter_context(asyncio.Runner())

        def connect(*arguments, **options):
            if request.param == "blocking":
                made = Client(*arguments, **options)
            else:
                made = Driven(runner, *arguments, **options)
            stack.callback(made.close)
            return made

        yield connect


@pytest.fixture
def mock():
    with ExitStack() as stack:
        yield lambda *arguments, **options: stack.enter_context(MockServer(*arguments, **options))
