"""ENVI's header text: read as people save it, and written so that other readers agree."""

import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Self

MAX_HEADER_BYTES = 8 * 2**20
# GDAL loses a line of 10 kB, and the keys after it.
LONG_LINE = 4000
LINE_WIDTH = 100
NUMBER_LISTS = ("wavelength", "fwhm", "bbl", "data gain values", "data offset values")
# Two values for one of these would leave the pixels in doubt.
LAYOUT_KEYS = ("samples", "lines", "bands", "data type", "interleave", "byte order", "header offset")


class Header:
    """The fields in their order, with the comments among them. Keys match in any case and spacing."""

    def __init__(self, values: Mapping[str, object] | None = None) -> None:
        # A comment has no key.
        self._entries: list[tuple[str | None, str]] = []
        self._places: dict[str, int] = {}
        self.update(values or {})

    @classmethod
    def read(cls, path: Path) -> Self:
        with path.open("rb") as file:
            content = file.read(MAX_HEADER_BYTES + 1)
        if len(content) > MAX_HEADER_BYTES:
            raise ValueError(f"{path.name} is too large for an ENVI header (over 8 MiB)")
        return cls.parse(content.decode("utf-8-sig", errors="backslashreplace"))

    @classmethod
    def parse(cls, text: str) -> Self:
        lines = [line.rstrip() for line in re.split(r"\r\n?|\n", text.rstrip("\0\x1a"))]
        start = next((n for n, line in enumerate(lines) if line and not _is_comment(line)), 0)
        if not lines[start].lstrip().upper().startswith("ENVI"):
            esri = re.search(r"^(NROWS|NCOLS)\b", text, re.IGNORECASE | re.MULTILINE)
            cause = "it is an ESRI BIL header" if esri else "it does not start with 'ENVI' in UTF-8 or ASCII"
            raise ValueError(f"the header is not an ENVI header: {cause}")
        header = cls()
        for key, value in _entries(lines[:start] + lines[start + 1 :]):
            header._append(key, value)
        return header

    def __contains__(self, key: str) -> bool:
        return bool(self.text(key))

    def __getitem__(self, key: str) -> str:
        """The value as written, with its braces."""
        return self._entries[self._places[key]][1]

    def names(self) -> list[str]:
        return list(self._places)

    def text(self, key: str) -> str | None:
        """The value without its braces; None if it is absent or empty."""
        value = self[key] if key in self._places else ""
        return (value[1 : value.rindex("}")] if value.startswith("{") else value).strip() or None

    def items(self, key: str) -> list[str] | None:
        text = self.text(key)
        if text is None:
            return None
        if key in NUMBER_LISTS:
            return re.findall(r"[^,\s]+", text)
        return [item.strip() for item in text.removesuffix(",").split(",")]

    def integer(self, key: str, default: int | None = None) -> int:
        text = self.text(key)
        if text is None and default is not None:
            return default
        if text is None:
            raise ValueError(f"the header has no '{key}'")
        if not (match := re.fullmatch(r"\+?([0-9]{1,40})(\.0?)?\s*(;.*)?", text)):
            raise ValueError(f"the header's '{key}' is {text[:40]!r}, not a whole number of 0 or more")
        return int(match[1])

    def update(self, values: Mapping[str, object]) -> None:
        """Set fields in their place, or at the end; None removes one."""
        old, self._entries, self._places = self._entries, [], {}
        for key, value in [*old, *((key, "") for key in values if all(_name(k) != key for k, _ in old))]:
            if (name := _name(key)) not in values:
                self._append(key, value)
            elif values[name] is not None:
                self._append(name, str(values[name]))

    def render(self) -> bytes:
        lines = ["ENVI"]
        last: list[str] = []
        for key, value in self._entries:
            if key is None:
                # GDAL takes a brace in a comment for the start of a list, which would swallow the next keys.
                (last if "{" in value else lines).append(value)
                continue
            if _name(key) in NUMBER_LISTS and value.startswith("{"):
                value = _wrapped("{" + ", ".join(re.findall(r"[^,\s{}]+", value)) + "}")
            elif value.startswith("{") and max(map(len, value.split("\n"))) > LONG_LINE:
                value = _wrapped(value)
            lines.append(f"{key} = {value}".rstrip())
        return "\n".join([*lines, *last, ""]).encode(errors="backslashreplace")

    def _append(self, key: str | None, value: str) -> None:
        name = _name(key)
        if name in LAYOUT_KEYS and name in self._places and self[name].lower() != value.lower():
            raise ValueError(f"the header gives '{name}' twice, as {self[name][:40]!r} and {value[:40]!r}")
        if key is not None:
            self._places[name] = len(self._entries)
        self._entries.append((key, value))


def braced(items: Iterable[object]) -> str:
    """A list value. An item's own commas, braces and line ends would break it, so they are replaced."""
    return "{" + ", ".join(plain(str(item)).replace(",", ";") for item in items) + "}"


def plain(text: str) -> str:
    """`text` on one line and without braces, so that it stays one value."""
    return " ".join(text.replace("{", "(").replace("}", ")").split())


def _name(key: str | None) -> str:
    return " ".join((key or "").lower().split())


def _is_comment(line: str) -> bool:
    return line.lstrip().startswith(";")


def _entries(lines: list[str]) -> Iterator[tuple[str | None, str]]:
    remaining = lines[::-1]
    while remaining:
        line = remaining.pop()
        key, equals, value = (part.strip() for part in line.partition("="))
        if _is_comment(line) or not (key and equals):
            if line:
                yield None, line.strip() if _is_comment(line) else f"; {line.strip()}"
            continue
        while not value and remaining and remaining[-1].lstrip()[:1] in ("", "{"):
            value = remaining.pop().strip()
        parts, depth = [value], _depth(value) if value.startswith("{") else 0
        while depth > 0:
            if not remaining:
                raise ValueError(f"the header is truncated or damaged: the '{{' of '{key[:40]}' never closes")
            line = remaining.pop()
            if _is_comment(line) and _name(key) != "description":
                yield None, line.strip()
            else:
                parts.append(line)
                depth += _depth(line)
        yield key, "\n".join(parts)


def _depth(line: str) -> int:
    return line.count("{") - line.count("}")


def _wrapped(value: str) -> str:
    """Break a list's long lines after commas."""
    return re.sub(rf"([^\n]{{{LINE_WIDTH // 2},{LINE_WIDTH}}},) ?(?=[^\n])", "\\1\n ", value)
