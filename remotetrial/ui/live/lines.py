"""Lines of styled text that never pass the terminal's width, whatever users wrote."""

from __future__ import annotations

from collections.abc import Collection, Sequence

from rich.cells import cell_len, set_cell_size
from rich.text import Text

from ..text import one_line


class Ruler:
    def __init__(self, width: int, encoding: str) -> None:
        self.width = width
        self.is_unicode = encoding.lower().startswith("utf")
        self._encoding = encoding
        self._dots = "…" if self.is_unicode else "..."

    def clean(self, text: str) -> str:
        text = one_line(text[:2000])
        return text.encode(self._encoding, "backslashreplace").decode(self._encoding)

    def cut(self, text: str, width: int) -> str:
        text = self.clean(text)
        if cell_len(text) <= width:
            return text
        return set_cell_size(text, max(0, width - len(self._dots))) + self._dots

    def name(self, text: str, width: int) -> str:
        """Cuts the middle, since machines' names mostly differ in their ends."""
        text = self.clean(text)
        if cell_len(text) <= width:
            return text
        end = text[-max(1, width // 2) :]
        return self.cut(text, max(0, width - cell_len(end))) + end

    def line(self, *parts: str | tuple[str, str] | Text) -> Text:
        """Each part is plain text, text with its style, or a finished line."""
        line = Text()
        for part in parts:
            if isinstance(part, tuple):
                line.append(self.clean(part[0]), part[1])
            else:
                line.append(part if isinstance(part, Text) else self.clean(part))
        line.rstrip()
        if line.cell_len > self.width:
            line.truncate(max(0, self.width - len(self._dots)), overflow="crop")
            line.append(self._dots[: self.width])
        return line

    def paragraph(self, label: tuple[str, str], text: str, most: int) -> list[Text]:
        """`text` beside its label, on at most `most` lines."""
        indent, words = " " * len(label[0]), self.clean(text).split(" ")
        room, lines = self.width - len(indent), [words[0]]
        for word in words[1:]:
            if len(lines) == most or cell_len(f"{lines[-1]} {word}") <= room:
                lines[-1] += f" {word}"
            else:
                lines.append(word)
        return [self.line(indent if n else label, each) for n, each in enumerate(lines)]

    def table(self, rows: Sequence[Sequence[str]], right: Collection[str]) -> list[Text]:
        """The first row is the head. A column with nothing in it is left out."""
        texts = [""] * len(rows)
        for column in zip(*rows, strict=True):
            cells = list(map(self.clean, column))
            width = max(map(cell_len, cells))
            for n, cell in enumerate(cells if any(cells[1:]) else ()):
                gap = " " * (width - cell_len(cell))
                texts[n] += f"{gap}{cell}  " if cells[0] in right else f"{cell}{gap}  "
        return [self.line((text, "" if n else "dim")) for n, text in enumerate(texts)]
