"""The types of settings, lenient about how people write them."""

import json
import os
import re
from pathlib import Path
from typing import Annotated, Any, Literal
from urllib.parse import urlsplit

from pydantic import AfterValidator, BeforeValidator, ByteSize, Field, FilePath
from pydantic_settings import NoDecode

_SIZE = re.compile(r"\d+(_\d+)*|\d+\.0|\d*\.?\d+ *[a-z]+", re.IGNORECASE)
_POWER_OF_TEN = re.compile(r"\d+(\.\d+)?e\+?\d{1,2}", re.IGNORECASE)


def _from_text(read: Any) -> Any:
    return BeforeValidator(lambda value: read(value.strip()) if isinstance(value, str) else value)


def _names(text: str) -> Any:
    return json.loads(text) if re.match(r'\[\s*["\]]', text) else text.replace(",", " ").split()


def _host_name(text: str) -> str:
    """Without a scheme, a port or an IPv6 address's brackets."""
    is_bare_ipv6 = text.count(":") > 1 and "[" not in text and "/" not in text
    found = None if is_bare_ipv6 else urlsplit(text if "//" in text else f"//{text}").hostname
    return found or text.lower()


def _count(text: str) -> str | float:
    return float(text) if _POWER_OF_TEN.fullmatch(text) else text


def _size(text: str) -> str | float:
    """pydantic reads only the start of a text, and would take "1,000" for one byte."""
    if _POWER_OF_TEN.fullmatch(text):
        return float(text)
    if not _SIZE.fullmatch(text):
        raise ValueError("a size is a number without commas and maybe a unit, as in 1.5GB")
    return f"{text}B" if text.endswith("i") else text  # Kubernetes writes 512Mi.


def _expanded(text: str) -> Path:
    """A shell leaves the tilde in `--data-dir=~/data`. A folder that really has it comes first."""
    return Path(text if os.path.exists(text) else os.path.expanduser(text))


Address = Annotated[str, _from_text(lambda text: text.removeprefix("[").removesuffix("]"))]
Hosts = Annotated[
    tuple[Annotated[str, AfterValidator(_host_name)], ...], NoDecode, _from_text(_names)
]
Origin = Annotated[str, _from_text(lambda text: text.lower().rstrip("/"))]
Origins = Annotated[tuple[Origin, ...], NoDecode, _from_text(_names)]
Count = Annotated[int, _from_text(_count)]
Bytes = Annotated[ByteSize, Field(gt=0), _from_text(_size)]
Seconds = Annotated[float, Field(gt=0, allow_inf_nan=False)]
Place = Annotated[Path, _from_text(_expanded)]
File = Annotated[FilePath, _from_text(_expanded)]
LogLevel = Annotated[Literal["debug", "info", "warning", "error"], _from_text(str.lower)]
