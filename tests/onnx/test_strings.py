import numpy as np
import pytest
from onnx import helper

import flatgraph
from tests.support.onnx_models import check_op, model_of

TEXTS = np.array([[" a  b c ", ""], ["é,,x,", ","]], object)


def run(op, *arrays, **attributes):
    inputs = {f"x{index}": np.array(x, object) for index, x in enumerate(arrays)}
    node = helper.make_node(op, list(inputs), ["y"], **attributes)
    return flatgraph.Executor(flatgraph.load(model_of([node], inputs, ["y"]))).run(inputs)["y"]


@pytest.mark.parametrize("delimiter", [None, ",", ",,"])
@pytest.mark.parametrize("maxsplit", [None, 0, 1])
def test_split(delimiter, maxsplit):
    check_op("StringSplit", [TEXTS], outputs=2, delimiter=delimiter, maxsplit=maxsplit)


def test_concat_joins_bytes():
    check_op("StringConcat", [TEXTS, TEXTS[0]])
    assert run("StringConcat", ["\udcc3"], ["\udca9", "\udcff"]).tolist() == ["é", "\udcc3\udcff"]


def test_a_pattern_takes_linear_time():
    assert run("RegexFullMatch", ["a" * 999, "aab"], pattern="(a+)+b").tolist() == [False, True]


def test_a_bad_pattern_is_refused():
    with pytest.raises(flatgraph.InvalidArgumentError, match="pattern is not valid"):
        run("RegexFullMatch", ["a"], pattern=r"(a)\1")


def test_normalizer():
    words = np.array([["École", "The", "ΟΔΟΣ"]], object)
    for action in ("LOWER", "UPPER", "NONE"):
        rest = {"case_change_action": action, "stopwords": ["the"], "locale": "C.UTF-8"}
        check_op("StringNormalizer", [words], **rest)


@pytest.mark.parametrize("mode", ["TF", "IDF", "TFIDF"])
@pytest.mark.parametrize("shape", [(3, 40), (40,), (2, 1)], ids=str)
def test_n_grams(mode, shape):
    tokens = np.random.default_rng(0).choice(list("abcd"), shape).astype(object)
    check_op(
        "TfIdfVectorizer",
        [tokens],
        mode=mode,
        min_gram_length=1,
        max_gram_length=3,
        max_skip_count=2,
        pool_strings=list("ab" + "abca" + "aaacba"),
        ngram_counts=[0, 2, 6],
        ngram_indexes=[5, 0, 1, 3, 2, 4],
        weights=[0.5, 1.0, 2.0, 3.0, 4.0, 5.0],
    )


SENTENCES = np.array([["Café au lait, 2 x;; go_on", ""], ["a,b  ab", "日本 語,"]], object)


@pytest.mark.parametrize(
    "attributes",
    [
        {"tokenexp": "[a-zA-Z0-9_]+"},
        {"tokenexp": "[a-zà-ÿ]+", "mincharnum": 2, "mark": 1},
        {"tokenexp": r"a|ab|\pL\pL", "mincharnum": 2},
        {"tokenexp": r"\b\w*"},
        {"tokenexp": ".", "mark": 1},
        {"tokenexp": "z+", "mark": 1},
        {"separators": [""]},
        {"separators": [" ", ",|;+"], "mark": 1},
        {"separators": ["a|au", ","], "mincharnum": 3},
    ],
    ids=str,
)
def test_tokenizer(attributes):
    attributes = {"mark": 0, "mincharnum": 1, "pad_value": "#", **attributes}
    for texts in (SENTENCES, SENTENCES[0]):
        check_op("com.microsoft.Tokenizer", [texts], **attributes)


def test_n_grams_too_long_for_one_integer():
    tokens = np.arange(40).reshape(2, 20) % 16
    lengths = {"min_gram_length": 14, "max_gram_length": 14, "max_skip_count": 0}
    pool = {"pool_int64s": [*range(14), *range(2, 16)], "ngram_counts": [0] * 14}
    check_op("TfIdfVectorizer", [tokens], mode="TF", ngram_indexes=[0, 1], **lengths, **pool)
