"""The cfg syntax: sections of `key=value` lines, read as Darknet reads them."""

import io
import math
import re
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any

from darknet2trt.errors import ModelError, located
from darknet2trt.formats.modelfile import ModelFile
from darknet2trt.layers import Origin
from darknet2trt.limits import Limits

_INTEGER = re.compile(r"[-+]?\d{1,18}", re.ASCII)
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?", re.ASCII)


@dataclass(frozen=True)
class Entry:
    value: str
    line: int
    commented: bool  # whether a `#` followed the value


@dataclass
class Section:
    """One `[name]` and its entries. Names and keys are lower case; `[net]` has index -1."""

    name: str
    origin: Origin
    warnings: list[str]  # shared by the sections of a file
    entries: dict[str, Entry] = field(default_factory=dict)
    asked: set[str] = field(default_factory=set)  # the keys that a reader has looked for

    def __contains__(self, key: str) -> bool:
        self.asked.add(key)
        return key in self.entries

    def word(self, key: str, default: str | None = None) -> str:
        """A key without a default is required, here and below."""
        if key in self:
            return self.entries[key].value.lower()
        if default is None:
            raise self.error(f"[{self.name}] needs `{key}=`.")
        return default

    def choice(self, key: str, choices: Collection[str], default: str | None = None) -> Any:
        word = self.word(key, default)
        if word not in choices:
            raise self.error(f"{key}={word} is unknown. Use one of {', '.join(choices)}.", key)
        return word

    def integer(self, key: str, default: int | None = None, *, least: int | None = None) -> int:
        if key not in self and default is not None:
            return default
        value = self._integer(key, self.word(key))
        if least is not None and value < least:
            raise self.error(f"{key}={value} must be at least {least}.", key)
        return value

    def count(self, key: str, default: int | None = None) -> int:
        return self.integer(key, default, least=1)

    def flag(self, key: str) -> bool:
        return self.integer(key, 0) != 0

    def number(self, key: str, default: float) -> float:
        return self._number(key, self.word(key)) if key in self else default

    def integers(self, key: str) -> tuple[int, ...]:
        items = self.word(key).split(",")
        if "" in items:
            raise self.error(
                f"{key}={self.word(key)} has a stray comma, which Darknet reads as one more "
                "item, 0. Remove the comma, or write the 0.",
                key,
            )
        return tuple(self._integer(key, item) for item in items)

    def numbers(self, key: str) -> tuple[float, ...]:
        return tuple(self._number(key, item) for item in self.word(key).rstrip(",").split(","))

    def layers(self, key: str) -> tuple[int, ...]:
        """Earlier layers, by absolute number. A negative item counts back from this one."""
        here = self.origin.index
        layers = tuple(item if item >= 0 else here + item for item in self.integers(key))
        for layer in layers:
            if not 0 <= layer < here:
                raise self.error(
                    f"{key}={self.word(key)} names layer {layer}, but [{self.name}] is layer "
                    f"{here} and can read only those before it.",
                    key,
                )
        return layers

    def layer(self, key: str) -> int:
        return self.layers(key)[0]

    def error(self, message: str, key: str | None = None) -> ModelError:
        return ModelError(message, self.origin.file, self._line(key))

    def warn(self, message: str, key: str | None = None) -> None:
        self.warnings.append(located(message, self.origin.file, self._line(key)))

    def _line(self, key: str | None) -> int | None:
        return self.entries[key].line if key in self.entries else self.origin.line

    def _integer(self, key: str, text: str) -> int:
        # As C's atoi: the longest prefix, so `1.5` is 1 and `.5` is 0.
        if match := _INTEGER.match(text):
            return int(match.group())
        return int(0 * self._number(key, text))

    def _number(self, key: str, text: str) -> float:
        match = _NUMBER.match(text)
        if not match or not math.isfinite(float(match.group())):
            raise self.error(f"{key}={self.word(key)[:60]} is not a number.", key)
        return float(match.group())


def read_sections(file: ModelFile, limits: Limits) -> list[Section]:
    """`[net]`, then a section for each layer."""
    sections: list[Section] = []
    warnings: list[str] = []
    for number, raw in enumerate(io.StringIO(file.text(), newline=None), start=1):
        line, comment, _ = "".join(raw.split()).partition("#")
        if not line or line.startswith(";"):
            continue
        if line.startswith("["):
            if "]" not in line:
                raise file.error(f"`{line[:60]}` lacks its closing `]`.", number)
            if len(sections) > limits.layers:
                raise file.error(f"has more layers than the limit of {limits.layers:,}.", number)
            origin = Origin(file.name, number, len(sections) - 1)
            sections.append(Section(line[1 : line.index("]")].lower(), origin, warnings))
        elif not sections:
            raise file.error(f"a cfg starts with [net], not `{raw.strip()[:60]}`.", number)
        else:
            key, _, value = line.partition("=")
            if value:
                entry = Entry(value, number, bool(comment))
                sections[-1].entries.setdefault(key.lower(), entry)  # The first duplicate wins.
            else:
                message = f"`{raw.strip()[:60]}` is not `key=value`, and is ignored."
                warnings.append(located(message, file.name, number))
    if not sections:
        raise file.error("is empty, but a cfg starts with [net].")
    if sections[0].name not in ("net", "network"):
        raise sections[0].error(f"a cfg starts with [net], not [{sections[0].name}].")
    return sections
