"""The other workers of a server, as its graphs need them. A server of one process has none."""

from flatgraph.formats.files import FilesRead


class Peers:
    def confirm(self) -> None:
        """Returns when each that takes calls has synced with the store."""

    def note_forgotten(self, name: str) -> None:
        """Its series go from the metrics that they share."""

    def reread(self, name: str) -> str:
        """Each reads the graph's folder in its repository now. It says why any failed."""
        return ""

    def check_files(self, name: str, files: FilesRead) -> None:
        """Raises unless a PATH's files are those that the others read."""
