"""The options of `flatserve serve`, each of which is also a FLATSERVE_* variable."""

import dataclasses
import math
import os
import re
from collections.abc import Callable
from decimal import Decimal
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import click

from flatserve.limits import Limits

F = TypeVar("F", bound=Callable[..., object])

_SIZE = re.compile(r"([0-9]{1,19}(?:\.[0-9]{1,9})?) ?(?:([kmgt])(i?))?(b?)", re.IGNORECASE)
_LARGEST_MESSAGE = 2**31 - 1  # gRPC's lengths are 32 bits


class _Setting(click.Option):
    def __init__(self, declarations: list[str], **attributes: Any) -> None:
        flag = next(name for name in declarations if name.startswith("--"))
        variable = "FLATSERVE_" + flag[2:].replace("-", "_").upper()
        super().__init__(declarations, envvar=variable, show_envvar=True, **attributes)


def _refuse_empty(ctx: click.Context, param: click.Parameter, value: Any) -> Any:
    variable = str(param.envvar)
    if not value and not os.environ.get(variable, "unset").strip():  # click passes over it
        raise click.UsageError(f"{variable} is set but empty: give it a value, or unset it")
    for given in value if isinstance(value, tuple) else [value]:
        if given == Path() or not str(given).strip():  # that is what "" becomes as a path
            raise click.BadParameter("it is empty")
    return value


setting = partial(click.option, cls=_Setting)
# An empty value is usually a secret that a script failed to find, and must not turn a guard off.
security_setting = partial(setting, callback=_refuse_empty)


class Size(click.ParamType[int]):
    """kB, MB and GB are powers of 1000. KiB, Ki and a bare K, as in Docker, are powers of 1024."""

    name = "size"

    def __init__(self, most: int = 2**62) -> None:
        self._most = most

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> int:
        match = _SIZE.fullmatch(str(value).strip())
        if match is None:
            self.fail(f"{value!r} is not a size such as 500MB or 2GiB", param, ctx)
        number, prefix, binary, unit = match.groups()
        base = 1000 if unit and not binary else 1024
        size = int(Decimal(number) * base ** (" kmgt".index((prefix or " ").lower())))
        if not 1 <= size <= self._most:
            self.fail(f"{value} is not from 1 to {self._most} bytes", param, ctx)
        return size


class Seconds(click.ParamType[float]):
    name = "seconds"

    def __init__(self, may_be_zero: bool = False) -> None:
        self._range = click.FloatRange(0, 10**9, min_open=not may_be_zero)

    def convert(
        self, value: Any, param: click.Parameter | None, ctx: click.Context | None
    ) -> float:
        seconds: float = self._range.convert(value, param, ctx)
        if math.isnan(seconds):
            self.fail("nan is not a number of seconds", param, ctx)
        return seconds


def shown_default(limit: "dataclasses.Field[Any]") -> str:
    default: Any = limit.default
    if limit.metadata["shown"]:
        return str(limit.metadata["shown"])
    if limit.metadata["unit"] != "bytes":
        return f"{default:,.10g}"
    return f"{default >> 30} GiB" if default % 2**30 == 0 else f"{default >> 20} MiB"


def limit_settings(command: F) -> F:
    """The command gets an argument for each field of Limits, which is None unless it is set."""
    for limit in reversed(dataclasses.fields(Limits)):
        types: dict[str, click.ParamType[Any]] = {
            "bytes": Size(_LARGEST_MESSAGE) if limit.name == "max_message" else Size(),
            "count": click.IntRange(0 if limit.name in ("max_queue", "max_node_series") else 1),
            "seconds": Seconds(),
        }
        command = setting(
            "--" + limit.name.replace("_", "-"),
            type=types[limit.metadata["unit"]],
            metavar="N" if limit.metadata["unit"] == "count" else None,
            help=f"{limit.metadata['meaning']}  [default: {shown_default(limit)}]",
        )(command)
    return command
