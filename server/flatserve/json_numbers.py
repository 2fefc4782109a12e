"""Python reads the JSON number 1e400 as infinity. These tell it from an infinity that was meant."""

import math


class Overflow(float):
    """A number that no float holds, kept until the error can say which input it is in."""

    def __init__(self, text: str) -> None:
        self.text = text


def parse_float(text: str) -> float:
    """For `json.loads`."""
    number = float(text)
    return Overflow(text) if math.isinf(number) else number


def shortened(number: str) -> str:
    """For an error's message: JSON sets no limit on digits."""
    return number if len(number) <= 40 else f"{number[:40]}..."
