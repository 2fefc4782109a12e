import click
import numpy as np
import pytest
from click.testing import CliRunner

import flatgraph
from flatserve.cli.request_inputs import InputChoices, request_arrays, with_inputs
from flatserve.descriptions import VariableInfo

TEXT = (
    VariableInfo("input_ids", "int64", (-1, -1)),
    VariableInfo("attention_mask", "int64", (-1, -1)),
    VariableInfo("label", "float32", (-1, 2), optional=True),
)


def shapes(declared, **choices):
    return {name: x.shape for name, x in request_arrays(declared, InputChoices(**choices)).items()}


def test_indices_are_zero_and_masks_are_one():
    arrays = request_arrays(TEXT, InputChoices(batch=2, length=3))
    assert {name: x.tolist() for name, x in arrays.items()} == {
        "input_ids": [[0] * 3] * 2,
        "attention_mask": [[1] * 3] * 2,
    }


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32", "float64"])
@pytest.mark.parametrize("shape", [(), (1000,)])
def test_floats_are_positive_and_repeatable(dtype, shape):
    first, second = (
        request_arrays([VariableInfo("lenet_input", dtype, shape)], InputChoices())["lenet_input"]
        for _ in range(2)
    )
    assert (type(first), first.dtype.name, first.shape) == (np.ndarray, dtype, shape)
    assert ((first > 0) & (first < 1)).all()
    np.testing.assert_array_equal(first, second)


def test_sizes_follow_the_inputs_that_are_given(tmp_path):
    np.save(tmp_path / "ids.npy", np.ones((4, 7), np.int64))
    expected = {"input_ids": (4, 7), "attention_mask": (4, 7)}
    assert shapes(TEXT, files=[f"input_ids={tmp_path / 'ids.npy'}"]) == expected
    assert shapes(TEXT, shapes={"input_ids": (4, 7)}) == expected


def test_a_fill_makes_a_scalar_or_an_optional_input():
    declared = [VariableInfo("n", "int32", None), VariableInfo("s", "string", (2,)), TEXT[2]]
    arrays = request_arrays(declared, InputChoices(fills={"n": "7", "s": "a b", "label": "0.5"}))
    assert arrays["n"].dtype == np.int32
    assert [x.tolist() for x in arrays.values()] == [7, ["a b", "a b"], [[0.5, 0.5]]]


@pytest.mark.parametrize(
    ("declared", "choices", "message"),
    [
        (TEXT, {}, r'"input_ids" is int64\[-1, -1\].*--length'),
        ([VariableInfo("x", None, (1,))], {}, 'no type for "x"'),
        ([VariableInfo("x", "float32", None)], {}, 'no shape for "x"'),
        (TEXT, {"shapes": {"ids": (1,)}}, 'no input "ids"; it has "input_ids"'),
        (TEXT, {"length": 10**12}, "above the limit"),
        (TEXT, {"length": 1, "fills": {"input_ids": "1.5"}}, "cannot hold 1.5"),
        (TEXT, {"length": 1, "fills": {"input_ids": "many"}}, "takes a number"),
    ],
)
def test_says_what_is_missing(declared, choices, message):
    with pytest.raises(flatgraph.Error, match=message):
        request_arrays(declared, InputChoices(**choices))


@pytest.mark.parametrize(
    ("arguments", "code", "text"),
    [
        (["--shape", "a=b=1x3", "--shape", "c=[2, 4]"], 0, "{'a=b': (1, 3), 'c': (2, 4)}"),
        (["--shape", "a="], 0, "{'a': ()}"),
        (["--shape", "1,3"], 2, "is not NAME=SIZES"),
        (["--shape", "a=-1,3"], 2, "not a list of sizes"),
        (["--fill", "a=1", "--fill", "a=2"], 2, "given twice"),
    ],
)
def test_options(arguments, code, text):
    command = click.command()(with_inputs(lambda inputs: click.echo(inputs.shapes)))
    result = CliRunner().invoke(command, arguments)
    assert result.exit_code == code
    assert text in result.output
