"""Static hash tables. The node that makes a table takes over the work of the one that fills it."""

from collections.abc import Sequence

from flatgraph.formats.tensorflow.records import Originals, Record

FILLERS = frozenset(
    {"LookupTableImport", "LookupTableImportV2", "InitializeTable", "InitializeTableV2"}
)
_TABLES = frozenset({"HashTable", "HashTableV2"})


def fill_tables(records: Sequence[Record]) -> None:
    original = Originals()
    for filler in records:
        if filler.kind in FILLERS and len(filler.inputs) == 3:
            table = original(filler.inputs[0]).record
            if table.kind in _TABLES:
                table.inputs = filler.inputs[1:]
    for table in records:
        if table.kind in _TABLES and not table.inputs:
            table.lack = f"{table.op} that is not filled from the graph's own constants"
