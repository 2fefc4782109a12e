"""The plans that the compiled back end makes for a run."""

from unittest import mock

import flatgraph
from flatgraph.runtime import planning


def plans_of(graph, inputs):
    made, make_plan = [], planning.make_plan

    def recording(*arguments):
        made.append(make_plan(*arguments))
        return made[-1]

    with mock.patch.object(planning, "make_plan", recording):
        flatgraph.Executor(graph, 1).run(inputs)
    return made
