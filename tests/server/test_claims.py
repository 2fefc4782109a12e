"""Which source's claim to a name is served."""

import pytest

from flatserve.graphs.claims import Claim, Claims, clashes, mark_name, merge
from flatserve.graphs.options import ServingOptions


def claim(origin, name="m", id=None):
    return {name: Claim(origin, ServingOptions(name, id))}


@pytest.mark.parametrize(
    ("sources", "is_fixed", "mark", "expected"),
    [
        ("file repository upload", True, None, ("file", True)),
        ("file repository upload", False, None, ("upload", False)),
        ("file repository", False, None, ("file", False)),
        ("file repository", False, "forgotten", None),
        ("file upload", False, "forgotten", ("upload", False)),
        ("repository upload", True, None, ("upload", False)),
        ("repository upload", True, "hidden", ("repository", True)),
        ("upload", True, "hidden", (None, True)),
    ],
)
def test_who_has_a_name(sources, is_fixed, mark, expected):
    files, folders, stored = (
        claim(o) if o in sources else {} for o in ("file", "repository", "upload")
    )
    marks = {mark_name("m", mark)} if mark else ()
    wanted = merge(Claims(files, is_fixed, folders, stored, marks)).get("m")
    assert (wanted and (wanted.claim and wanted.claim.origin, bool(wanted.hidden))) == expected


def test_a_stored_graph_loses_its_id_to_a_file_a_folder_or_a_newer_graph():
    stored = {
        n: Claim("upload", ServingOptions(n, id))
        for n, id in zip("abcde", (1, 2, 3, 3, 4), strict=True)
    }
    folders = {"f": ServingOptions("f", 2), "e": ServingOptions("e")}
    marks = clashes(folders, (each.options for each in stored.values()))
    wanted = merge(Claims(claim("file", id=1), True, {}, stored, marks))
    assert [wanted[name].claim.options.id for name in "abcd"] == [None, None, 3, None]
    assert (wanted["e"].claim, wanted["e"].hidden) == (None, stored["e"])
