"""Reads enough of the shell's grammar to tell how each placeholder is quoted."""

from __future__ import annotations

import re
from typing import Literal, NoReturn, TypeAlias

import attrs

from ..errors import ConfigError

Quote: TypeAlias = Literal["", "'", '"']

# It starts like a name, so that a Go template's `{{.Id}}` and JSON's braces are left alone.
PLACEHOLDER = re.compile(r"""\{\{[ \t]*([\w+~][^{}\n'"$`\\]*)\}\}""")
ASSIGNMENT = re.compile(r"[A-Za-z_]\w*\+?=")

_BLANK = re.compile(r"(?:[ \t]|\\\n)*(?:#[^\n]*)?")
_OPERATOR = re.compile(r"\d*(?:<<<|<<-?|[<>][&|>]?)|&>>?|[;&|()\n]")
_SUBSCRIPT = re.compile(r"\w*\[.*?\]\+?=", re.DOTALL)
_NUMERIC_TEST = re.compile(r"\s-(?:eq|ne|lt|le|gt|ge|v)\s")
_ESCAPED_STRING = re.compile(r"\$'(?:\\.|[^'\\])*'", re.DOTALL)
_BACKTICKS = re.compile(r"`(?:\\.|[^`\\])*`", re.DOTALL)
_BEFORE_A_COMMAND = {"!", "{", "do", "elif", "else", "if", "then", "time", "until", "while"}

_ARITHMETIC = "in shell arithmetic, where a value would run as code. Compute it in the script"


@attrs.frozen
class Slot:
    """A placeholder, and where it stands in the command."""

    name: str
    start: int
    end: int
    quote: Quote
    alone: bool = False  # it is a whole word, unquoted


@attrs.define
class Word:
    source: str = ""
    end: int = 0
    parts: list[str | Slot] = attrs.field(factory=list)  # with the quotes removed
    expands: bool = False  # only a shell can tell what it becomes


class UnclosedError(Exception):
    """A quote or a bracket is never closed. The text is how it opens."""


class Scanner:
    """One pass over a command. Raises ConfigError for a placeholder that could not stay text."""

    def __init__(self, text: str, literal: bool) -> None:
        self.slots: list[Slot] = []
        self.commands: list[list[Word]] = []  # inner ones first, without their redirections
        self.operators = False  # anything but words and line ends was seen
        self._text = text
        self._literal = literal
        self._at = 0
        self._documents: list[tuple[str, bool]] = []  # (delimiter, tabs are stripped)

    def scan(self, nested: bool = False) -> None:
        """Reads commands up to the end or, when nested, past the `)` that closes a `$(`."""
        text = self._text
        words: list[Word] = []
        opened: list[str] = []  # "(" and "case": a pattern's `)` closes nothing
        test_start = None
        while self._skip_blanks():
            start = self._at
            if text.startswith("((", start):
                self._skip_brackets("(", ")", _ARITHMETIC)
                self.operators = True
            elif match := _OPERATOR.match(text, start):
                operator = match[0].lstrip("0123456789")
                self._at = match.end()
                self.operators |= operator != "\n"
                if "<" in operator or ">" in operator:
                    self._redirection(operator)
                    continue
                self._end_command(words)
                words = []
                if operator == "\n":
                    self._skip_documents()
                elif operator == "(":
                    opened.append("(")
                elif operator == ")" and opened[-1:] == ["("]:
                    opened.pop()
                elif operator == ")" and nested and not opened:
                    return
            else:
                word = self._word()
                if all(earlier.source in _BEFORE_A_COMMAND for earlier in words):
                    if word.source == "case":
                        opened.append("case")
                    elif word.source == "esac" and opened[-1:] == ["case"]:
                        opened.pop()
                    elif word.source == "[[":
                        test_start = start
                if word.source == "]]" and test_start is not None:
                    if _NUMERIC_TEST.search(text, test_start, start):
                        self._forbid(test_start, start, f"{_ARITHMETIC}, or compare with [ ... ]")
                    test_start = None
                words.append(word)
        if nested:
            raise UnclosedError("$(")
        self._end_command(words)

    def _skip_blanks(self) -> bool:
        """Skips blanks and a comment. Returns whether anything is left."""
        if match := _BLANK.match(self._text, self._at):
            self._at = match.end()
        return self._at < len(self._text)

    def _end_command(self, words: list[Word]) -> None:
        if not words:
            return
        self.commands.append(words)
        name = next((word for word in words if word.source not in _BEFORE_A_COMMAND), None)
        if name and name.source == "let":
            self._forbid(name.end, words[-1].end, _ARITHMETIC)

    def _redirection(self, operator: str) -> None:
        self._skip_blanks()
        start = self._at
        target = self._word()
        if operator in ("<<", "<<-"):
            self._forbid(start, self._at, "as a here-document's delimiter. Use a fixed word")
            self._documents.append(("".join(map(str, target.parts)), operator == "<<-"))
        elif operator == ">&":
            self._forbid(start, self._at, "after >&, which bash expands twice. Write > FILE 2>&1")

    def _skip_documents(self) -> None:
        for delimiter, strip_tabs in self._documents:
            last_line = ("^\t*" if strip_tabs else "^") + re.escape(delimiter) + "$\n?"
            match = re.compile(last_line, re.MULTILINE).search(self._text, self._at)
            start, self._at = self._at, match.end() if match else len(self._text)
            self._forbid(
                start,
                self._at,
                "in a here-document, where a value cannot be quoted. "
                "Pass it as an argument, or read $REMOTETRIAL_PARAMS",
            )
        self._documents.clear()

    def _word(self) -> Word:
        text, start = self._text, self._at
        word = Word()
        quote: Quote = ""
        while self._at < len(text):
            char = text[self._at]
            if not quote and char in " \t\n;&|()<>":
                break
            if match := self._placeholder(self._at):
                self._at = match.end()
                ends_word = text[self._at : self._at + 1] in " \t\n;&|()<>"
                alone = match.start() == start and ends_word
                slot = Slot(match[1].rstrip(), match.start(), match.end(), quote, alone)
                self.slots.append(slot)
                word.parts.append(slot)
            elif char in "'\"" and quote in ("", char):
                quote = "" if quote else "'" if char == "'" else '"'
                word.parts.append("")
                self._at += 1
            elif char == "\\" and quote != "'":
                word.parts.append(self._escape(quote))
                word.expands |= self._at > len(text)  # shells differ on a last backslash
            elif char in "$`" and quote != "'":
                self._expansion(quote)
                word.expands = True
            else:
                word.parts.append(char)
                word.expands |= not quote and char in "*?[{}~!"
                self._at += 1
        if quote:
            raise UnclosedError(quote)
        word.source, word.end = text[start : self._at], self._at
        if subscript := _SUBSCRIPT.match(text, start, self._at):
            self._forbid(start, subscript.end(), _ARITHMETIC)
        return word

    def _escape(self, quote: Quote) -> str:
        if quote and (match := self._placeholder(self._at + 1)):
            self._refuse(match, "after a backslash in double quotes. Write two backslashes")
        following = self._text[self._at + 1 : self._at + 2]
        self._at += 2
        if following == "\n":
            return ""
        return "\\" + following if quote and following not in '$`"\\' else following

    def _expansion(self, quote: Quote) -> None:
        text, start = self._text, self._at
        if text[start] == "`":
            self._skip_match(_BACKTICKS, "`", "in backticks. Write $(...) instead")
        elif match := self._placeholder(start + 1):
            self._refuse(match, "after a $. Leave the $ out, or write \\$ for a dollar sign")
        elif text.startswith("$((", start):
            self._skip_brackets("(", ")", _ARITHMETIC)
        elif text.startswith("$[", start):
            self._skip_brackets("[", "]", _ARITHMETIC)
        elif text.startswith("${", start):
            self._skip_brackets("{", "}", "inside ${...}. Give it to a shell variable first", quote)
        elif text.startswith("$(", start):
            self._at += 2
            self.scan(nested=True)
        elif text.startswith("$'", start) and not quote:
            self._skip_match(_ESCAPED_STRING, "$'", "inside $'...'. Put it outside those quotes")
        else:
            self._at += 2 if text.startswith("$$", start) else 1

    def _skip_match(self, pattern: re.Pattern[str], opening: str, why: str) -> None:
        match = pattern.match(self._text, self._at)
        if not match:
            raise UnclosedError(opening)
        self._at = match.end()
        self._forbid(match.start(), match.end(), why)

    def _skip_brackets(self, opening: str, closing: str, why: str, outer: Quote = "") -> None:
        text, start = self._text, self._at
        self._at = text.index(opening, start) + 1
        depth, quote = 1, ""
        while depth:
            if self._at >= len(text):
                raise UnclosedError(opening)
            char = text[self._at]
            if match := self._placeholder(self._at):
                self._refuse(match, why)
            if char in "$`" and quote != "'":
                self._expansion('"' if quote else outer)
                continue
            if char == "\\" and quote != "'":
                self._at += 1
            elif char == quote:
                quote = ""
            elif not quote and char in ('"' if outer else "'\""):
                quote = char
            elif not quote:
                depth += (char == opening != "{") - (char == closing)
            self._at += 1
        self._forbid(start, self._at, why)

    def _placeholder(self, at: int) -> re.Match[str] | None:
        return None if self._literal else PLACEHOLDER.match(self._text, at)

    def _forbid(self, start: int, end: int, why: str) -> None:
        if not self._literal and (match := PLACEHOLDER.search(self._text, start, end)):
            self._refuse(match, why)

    def _refuse(self, match: re.Match[str], why: str) -> NoReturn:
        raise ConfigError(f"command: {match[0]} stands {why}.")
