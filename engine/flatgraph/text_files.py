"""Turns the bytes of a file that a person saved into text."""


def as_text(data: bytes) -> str:
    """In the encoding of its byte-order mark, or else UTF-8, or else Windows-1252."""
    from bs4 import UnicodeDammit  # takes 80 ms, which only those who read text should pay

    # Latin-1 takes any bytes, so the library never goes on to its statistical guess.
    encodings = ["utf-8", "windows-1252", "latin-1"]
    return (data and UnicodeDammit(data, user_encodings=encodings).unicode_markup) or ""
