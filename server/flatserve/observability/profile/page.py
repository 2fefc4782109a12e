"""A profile as one HTML page, which holds all that it needs and may fetch nothing."""

import base64
import hashlib
import json
from importlib.resources import files
from string import Template

from flatserve.observability.profile.report import Report

_SCRIPTS = "text.js model.js layout.js drawing.js graph.js table.js details.js main.js".split()


def page_text(report: Report) -> str:
    style = _read("page.css")
    script = '"use strict";\n' + "\n".join(map(_read, _SCRIPTS))
    policy = (
        f"default-src 'none'; style-src {_hash(style)}; script-src {_hash(script)}; "
        "base-uri 'none'; form-action 'none'; require-trusted-types-for 'script'"
    )
    # Names reach the page only here, where without a "<" they cannot end their element.
    data = json.dumps(report, separators=(",", ":")).replace("<", "\\u003c")
    page = Template(_read("page.html"))
    return page.substitute(policy=policy, style=style, script=script, report=data)


def _read(name: str) -> str:
    return (files("flatserve.observability.profile") / "assets" / name).read_text("utf-8")


def _hash(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"
