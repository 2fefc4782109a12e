"""Two managers on one store, where the test decides when each hears of the other's changes."""

import pytest

import flatgraph
import flatserve
from flatgraph.trace.deadline import Cancellation
from flatserve.graphs import shared_manager
from flatserve.graphs.loading import Loader
from flatserve.graphs.options import ServingOptions
from flatserve.graphs.registry import Registry
from flatserve.graphs.shared_manager import SharedManager
from flatserve.graphs.sources import Sources
from flatserve.graphs.store import Entry, Store
from flatserve.limits import Limits
from flatserve.observability.metrics.series import Metrics
from tests.support.models import marked_graph


class SilentPeers:
    confirmations = 0

    def confirm(self):
        self.confirmations += 1

    def note_forgotten(self, name):
        pass


@pytest.fixture
def peers():
    return SilentPeers()


@pytest.fixture
def pair(tmp_path, peers):
    def manager():
        registry, limits = Registry(Metrics()), Limits(max_graphs=2)
        registry.is_starting = False
        loader = Loader(limits, 1, "float32", lambda: [s.loaded for s in registry.all()])
        return SharedManager(registry, Store(tmp_path), limits, loader, Sources(), peers, {})

    with Store(tmp_path):
        yield manager(), manager()


def put(manager, name, mark=0, may_replace=True, **options):
    data = marked_graph(mark)
    return manager.upload(
        len(data), lambda: data, ServingOptions(name, **options), may_replace, Cancellation()
    )


def test_a_change_is_judged_by_the_store_though_nobody_told_of_it(pair, peers):
    one, other = pair
    put(one, "a", id=1, sealed=True)
    with pytest.raises(flatserve.AlreadyExistsError):
        put(other, "a", may_replace=False)
    put(one, "a")
    served = put(other, "a")
    assert (served.version, served.options) == ("3", ServingOptions("a", 1, (), True))
    put(one, "b")
    with pytest.raises(flatgraph.LimitExceededError, match="already has 2 graphs"):
        put(other, "c")
    one.forget("a")
    before = peers.confirmations
    with pytest.raises(flatserve.NotFoundError):
        other.forget("a")
    assert peers.confirmations == before + 1


def test_ids_that_were_swapped_meanwhile(pair):
    one, other = pair
    put(one, "a", id=1), put(one, "b", id=2)
    other.catch_up()
    put(one, "a", id=3), put(one, "b", id=1), put(one, "a", id=2)
    other.catch_up()
    assert [other.registry.find(id).options.name for id in (1, 2)] == ["b", "a"]


def test_a_graph_forgotten_and_registered_again_is_another(pair):
    one, other = pair
    put(one, "a")
    other.catch_up()
    one.forget("a")
    put(one, "a", sealed=True)
    other.catch_up()
    assert other.registry.find("a").options.sealed


def test_an_entry_that_is_replaced_before_it_is_read_is_no_failure(pair, monkeypatch):
    (one, other), read = pair, Entry.read

    def late(entry):
        if entry.version == "1":
            put(one, "a")
        return read(entry)

    monkeypatch.setattr(Entry, "read", late)
    put(one, "a")
    other.catch_up()
    assert (other.registry.find("a").version, other.registry.failures) == ("2", {})


def test_a_newcomer_does_not_chase_a_graph_that_keeps_changing(pair, monkeypatch):
    (one, other), read = pair, Entry.read

    def late(entry):
        assert int(entry.version) < 20
        if entry.options.name == "restless":
            put(one, "restless")
        return read(entry)

    put(one, "restless"), put(one, "calm")
    monkeypatch.setattr(Entry, "read", late)
    other.come_close(Cancellation())
    assert [info.name for info in other.registry.describe_all()] == ["calm"]


def test_one_that_cannot_follow_drops_the_old_version_and_tries_again(pair, tmp_path, monkeypatch):
    monkeypatch.setattr(shared_manager, "_RETRY_SECONDS", 0)
    one, other = pair
    put(other, "a", id=1)
    put(one, "a", 5)
    (path,) = tmp_path.glob("graphs/*/graph")
    path.write_bytes(b"damaged")
    other.catch_up()
    assert other.registry.get(1) is None
    with pytest.raises(flatserve.NotFoundError, match="checksum"):
        other.registry.find("a")
    path.write_bytes(marked_graph(5))
    other.retry_failures()
    assert (other.registry.find(1).version, other.registry.failures) == ("2", {})
