"""How a graph is offered to callers."""

from dataclasses import dataclass

from flatgraph import InvalidArgumentError
from flatgraph.wire import quoted

_LONGEST_NAME = 255


@dataclass(frozen=True)
class Terms:
    """With no name, a graph is known by its id. With no outputs, it gives its own."""

    name: str = ""
    id: int | None = None
    outputs: tuple[str, ...] = ()
    sealed: bool = False

    def __post_init__(self) -> None:
        if len(self.name) > _LONGEST_NAME or not self.name.isprintable():
            raise InvalidArgumentError(
                f"a graph's name is up to {_LONGEST_NAME} printable characters, "
                f"not {quoted(self.name)}"
            )

    def inheriting(self, old: "Terms") -> "Terms":
        """A replacement keeps what it does not set."""
        id = old.id if self.id is None else self.id
        return Terms(old.name, id, self.outputs or old.outputs, self.sealed or old.sealed)
