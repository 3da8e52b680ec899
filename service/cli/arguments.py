"""Arguments as people type them. Whether a value suits its argument is the op's to say."""

import re
from collections.abc import Sequence
from typing import Any

from ops_core.errors import InvalidCallError, brief

_WORDS = {"true": True, "false": False, "null": None, "none": None}
_EXTENTS = re.compile(r"[1-9]\d*(\s*[xX\N{MULTIPLICATION SIGN}]\s*\d+)+")
_THOUSANDS = re.compile(r"\d,0\d\d\b")
_SEPARATOR = re.compile(r"\s*,\s*|\s+")
_QUOTES = "'\"\N{LEFT DOUBLE QUOTATION MARK}\N{RIGHT DOUBLE QUOTATION MARK}"


def pairs(texts: Sequence[str], option: str) -> dict[str, str]:
    found: dict[str, str] = {}
    for text in texts:
        name, _, value = (part.strip() for part in text.partition("="))
        if not name or not value:
            raise InvalidCallError(f"{option} is {brief(text)}, but must be NAME=VALUE.")
        if name in found:
            raise InvalidCallError(f"{option} gives {brief(name)} twice.")
        found[name] = value
    return found


def named(texts: Sequence[str]) -> dict[str, Any]:
    spelt = [re.sub(r"^[^=]*", lambda name: name[0].replace("-", "_"), x) for x in texts]
    return {name: value(text) for name, text in pairs(spelt, "--arg").items()}


def listed(text: str | None) -> list[Any]:
    parsed = value(f"[{text.strip(' []()')}]") if text else []
    return list(parsed)


def value(text: str) -> Any:
    """A number, a word, or a list of them: `3,3`, `3x3`, `3 3`, `[3, 3]` or `(3, 3)`."""
    text = text.replace("\N{MINUS SIGN}", "-").strip().strip(_QUOTES)
    if _THOUSANDS.search(text):
        raise InvalidCallError(
            f"{brief(text)} could be one number or several; write numbers without commas or "
            "leading zeros."
        )
    if _EXTENTS.fullmatch(text):
        return [int(extent) for extent in re.findall(r"\d+", text)]
    is_bracketed = text[:1] + text[-1:] in ("[]", "()")
    inner = text[1:-1].strip() if is_bracketed else text
    if not is_bracketed and not _SEPARATOR.search(text):
        return _scalar(text)
    items = _SEPARATOR.split(inner.removesuffix(",").strip()) if inner else []
    members = [_scalar(item.strip(_QUOTES)) for item in items]
    is_text = not is_bracketed and all(isinstance(member, str) for member in members)
    return text if is_text else members


def _scalar(text: str) -> Any:
    for number in (int, float):
        try:
            return number(text)
        except ValueError:
            continue
    return _WORDS.get(text.lower(), text)
