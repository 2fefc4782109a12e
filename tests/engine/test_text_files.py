import pytest

from flatgraph.text_files import as_text


@pytest.mark.parametrize(
    "text", ["", "é", "café", "Côte d\N{RIGHT SINGLE QUOTATION MARK}Ivoire,5 €\r\n", "größe"]
)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "cp1252"])
def test_short_texts_are_not_guessed_at(text, encoding):
    assert as_text(text.encode(encoding)) == text


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"])
def test_a_byte_order_mark_decides(encoding):
    assert as_text("\ufeff東京,é".encode(encoding)) == "東京,é"


def test_what_a_file_says_of_its_encoding_is_only_text():
    text = '<?xml encoding="koi8-r"?> \x81é'
    assert as_text(text.encode("latin-1")) == text
