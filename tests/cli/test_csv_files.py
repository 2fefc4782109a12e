import pytest

import flatgraph
from flatserve import VariableInfo
from flatserve.cli.array_files import read_inputs


@pytest.fixture
def read(tmp_path):
    def from_text(text, encoding="utf-8", shape=None, header=None):
        (tmp_path / "x.csv").write_bytes(text.encode(encoding))
        declared = [VariableInfo("x", "float32", shape)]
        return read_inputs(str(tmp_path / "x.csv"), declared, header)["x"].tolist()

    return from_text


@pytest.mark.parametrize(
    "text",
    [
        "1.5,2\n-3,4",
        "\ufeff1.5,2\r\n-3,4\r\n",
        "1.5,2\r-3,4\r\x1a",
        "1.5\t2\n-3\t4\n",
        "  1.5   2\n -3     4  \n",
        "1.5 | 2\n-3 | 4\n",
        "1,5;2\n-3;4\n",
        "sep=;\na;b\n1,5;2\n-3;4\n",
        '"1.5", "2"\n"\N{MINUS SIGN}3", "+4E0"\n',
        '"1,5",2\n-3,4\n',
        "Readings; batch 12, May 2026\n\nlength (cm),width\n1.5,2\n,\n\n-3,4\n\n",
        "# a comment, 1\n1.5,2,\n-3,4,\n# the end 2\n",
        ",,\n,a,b\n,1.5,2\n,-3,4\n",
        ",a,b\n0,1.5,2\n1,-3,4\n",
        ",0,1\n0,1.5,2\n1,-3,4\n",
        '"","a","b"\n"1",1.5,2\n"2",-3,4\n',
    ],
)
def test_the_same_table_as_people_save_it(read, text):
    assert read(text) == [[1.5, 2], [-3, 4]]


@pytest.mark.parametrize("encoding", ["utf-16", "cp1252"])
def test_encodings(read, encoding):
    assert read("größe,n\n1,2\n", encoding) == [[1, 2]]


def test_a_table_takes_the_declared_shape_where_it_fits(read):
    assert read("1,2\n3,4", shape=(-1, 2, 2)) == [[[1, 2], [3, 4]]]
    assert read("1,2,3,4\n5,6,7,8", shape=(-1, 1, 4)) == [[[1, 2, 3, 4]], [[5, 6, 7, 8]]]
    assert read("1\n2\n3", shape=(-1,)) == [1, 2, 3]


def test_numbered_columns_need_an_option(read):
    with pytest.raises(flatgraph.InvalidArgumentError, match="--header or --no-header"):
        read("0,1,2\n5,6,7")
    assert read("0,1,2\n5,6,7", header=True) == [[5, 6, 7]]
    assert read("0,1,2\n5,6,7", header=False) == [[0, 1, 2], [5, 6, 7]]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("a,b\n", "no rows"),
        ("1,2\n3", "line 2 has 1 values, but line 1 has 2"),
        ("1,,2\n3,4,5", "line 1, column 2: the value is missing"),
        ("1,x\n3,4", 'line 1, column 2: "x" is not a number'),
        ("#DIV/0!,2\n3,4", 'line 1, column 1: "#DIV/0!" is not a number'),
        ("n/a\n3", 'line 1, column 1: "n/a" is not a number'),
        ("1,234;2\n3;4", "decimals or thousands"),
        ("1,5;2.5\n3;4", "decimals or thousands"),
    ],
)
def test_what_is_wrong_or_ambiguous_is_named(read, text, cause):
    with pytest.raises(flatgraph.InvalidArgumentError, match=f"x.csv: .*{cause}"):
        read(text)
