"""A paper's table in LaTeX. It needs no package, and fits a column or a page without scaling."""

import math
import re
import textwrap
import unicodedata
from collections.abc import Iterator

from fedbatch.base.errors import InputError
from fedbatch.report.paper_figures import WIDTHS
from fedbatch.report.paper_table import Column, Entry, PaperTable

# Libraries for this write commands such as \k and \CYRZH, which need a package.
_SYMBOLS = {
    "\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "$": r"\symbol{36}",
    "<": "$<$", ">": "$>$", "|": "$|$", "[": "{[}", "]": "{]}", "*": "{*}", "-": "{-}", "`": r"\`{}",
    '"': r"\texttt{\symbol{34}}", "–": "--", "—": "---", "‘": "`", "’": "'", "“": "``", "”": "{'}{'}",
    "±": r"$\pm$", "∞": r"$\infty$", "≥": r"$\geq$", "≤": r"$\leq$", "≈": r"$\approx$", "≠": r"$\neq$",
    "−": "$-$", "×": r"$\times$", "·": r"$\cdot$", "→": r"$\to$", "†": r"$\dagger$",
    "√": r"$\surd$", "ℓ": r"$\ell$",
    "ε": r"$\varepsilon$", "ß": r"\ss{}", "ø": r"\o{}", "Ø": r"\O{}", "ł": r"\l{}", "Ł": r"\L{}",
    "æ": r"\ae{}", "Æ": r"\AE{}", "œ": r"\oe{}", "ı": r"\i{}", "ο": "o", "ς": r"$\varsigma$",
    **{character: "\\" + character for character in "&%#_{}"},
    **dict(zip("ΑΒΕΖΗΙΚΜΝΟΡΤΧ", "ABEZHIKMNOPTX", strict=True)),
}  # fmt: skip
_COMBINING = "\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0327"
_ACCENTS = dict(zip(_COMBINING, "`'^~=u.\"rHvc", strict=True))
_GAP = 6
"""The space between columns, in points."""
_LINES_A_TABLE = 42
_OPENING = r"""% \input this file into a paper. It needs no package, and it also compiles on its own.
\expandafter\ifx\csname @nodocument\endcsname\relax\let\fedbatchend\relax\else
\documentclass[twocolumn]{article}\begin{document}\def\fedbatchend{\end{document}}\fi
"""


def escaped(text: str) -> str:
    """Return text for pdflatex. A character that its fonts lack is written as its code point."""
    return "".join(map(_character, unicodedata.normalize("NFC", text)))


def _character(character: str) -> str:
    if character in _SYMBOLS or " " <= character <= "~":
        return _SYMBOLS.get(character, character)
    kind, *parts = unicodedata.decomposition(character).split() or [""]
    base, *accents = list(unicodedata.normalize("NFKD", character))
    if kind in ("<super>", "<sub>"):
        return rf"\text{kind[1:-1]}script{{{escaped(unicodedata.normalize('NFKC', character))}}}"
    if kind.startswith("<"):
        return escaped("".join(chr(int(part, 16)) for part in parts))
    if accents:
        accent = _ACCENTS.get(accents[0]) if base.isascii() else None
        return rf"\{accent}{{{escaped(base)}}}" if accent else escaped(base)
    if "Α" <= character <= "Ω" or "α" <= character <= "ω":
        name = unicodedata.name(character, "X").split()[-1].replace("LAMDA", "LAMBDA")
        return rf"$\{name.capitalize() if character.isupper() else name.lower()}$"
    return f"{{[}}U+{ord(character):04X}{{]}}"


def latex(table: PaperTable, width: str | None) -> str:
    """Return the file's text. Without a width, the table takes a column if it fits, or else the page."""
    natural = sum(_width(column) + _GAP for column in table.columns)
    width = width or ("column" if natural <= WIDTHS["column"] else "page")
    environment, floats = "table" + "*" * (width == "page"), []
    for number, body in enumerate(_bodies(table.columns, WIDTHS[width])):
        lines = [
            rf"\begin{{{environment}}}[tp]",
            rf"\centering\caption{{{_breakable(table.caption, 100)}{' Continued.' * bool(number)}}}",
            *[rf"\label{{tab:{_label(table.name)}}}"] * (not number),
            rf"\smallskip\footnotesize\setlength{{\tabcolsep}}{{{_GAP / 2:g}pt}}\renewcommand{{\arraystretch}}{{1.25}}",
            "\n\\par\\medskip\n".join(body),
            rf"\end{{{environment}}}",
            *[r"\clearpage"] * (number % 12 == 11),  # LaTeX holds only so many floats
        ]
        floats.append("\n".join(lines) + "\n")
    return _OPENING + "".join(floats) + "\\fedbatchend\n"


def _label(name: str) -> str:
    return re.sub(r"[^A-Za-z0-9]+", "-", name).strip("-") or "results"


def _bodies(columns: list[Column], room: float) -> Iterator[list[str]]:
    """Yield the tabulars of each float. Columns that do not fit go below, and rows into the next float."""
    names = [column for column in columns if column.names_rows]
    least = min(sum(map(_least_width, names)), 0.6 * room)
    groups: list[list[Column]] = [[]]
    for column in (column for column in columns if not column.names_rows):
        if groups[-1] and least + sum(map(_least_width, (*groups[-1], column))) > room:
            groups.append([])
        groups[-1].append(column)
    if len(groups) > 2 and room < WIDTHS["page"]:
        raise InputError(
            "these columns do not fit --width column. Use --width page, or fewer --columns."
        )
    tabulars = [([*names, *group], _column_widths([*names, *group], room)) for group in groups]
    lines, first, count = 0, 0, len(names[0].entries)
    for row in range(count):
        lines += sum(
            max(
                math.ceil(1.2 * _text_width(c.entries[row].text) / w) if c.is_text else 1
                for c, w in zip(*each, strict=True)
            )
            for each in tabulars
        )
        if lines + 4 * len(tabulars) >= _LINES_A_TABLE or row == count - 1:
            yield [_tabular(*each, range(first, row + 1)) for each in tabulars]
            lines, first = 0, row + 1


def _least_width(column: Column) -> float:
    """Return the room that a column needs with its gap. Text can wrap."""
    return _GAP + (min(_width(column), 70) if column.is_text else _width(column))


def _column_widths(columns: list[Column], room: float) -> list[float]:
    """Return each column's width. Text columns share what the numbers leave, the narrowest first."""
    widths = list(map(_width, columns))
    texts = sorted((place for place, c in enumerate(columns) if c.is_text), key=widths.__getitem__)
    left = (
        room
        - _GAP * len(columns)
        - sum(w for w, c in zip(widths, columns, strict=True) if not c.is_text)
    )
    for done, place in enumerate(texts):
        widths[place] = max(min(widths[place], left / (len(texts) - done)), 12)
        left -= widths[place]
    return widths


def _tabular(columns: list[Column], widths: list[float], rows: range) -> str:
    def cell(column: Column, width: float, row: int | None) -> str:
        if column.is_text:
            return r"\raggedright " + _breakable(
                column.heading if row is None else column.entries[row].text, width
            )
        if row is not None:
            return _number(column.entries[row])
        lines = r"\\".join(map(escaped, _heading_lines(column)))
        stacked = rf"\begin{{tabular}}[t]{{@{{}}r@{{}}}}{lines}\end{{tabular}}"
        return stacked if r"\\" in lines else lines

    pairs = list(zip(columns, widths, strict=True))
    head, *body = (
        " & ".join(cell(*pair, row) for pair in pairs) + r" \tabularnewline"
        for row in (None, *rows)
    )
    formats = "".join(
        f"p{{{math.floor(width)}pt}}" if column.is_text else "r" for column, width in pairs
    )
    lines = [rf"\begin{{tabular}}{{{formats}}}", r"\hline", head, r"\hline", *body, r"\hline"]
    return "\n".join([*lines, r"\end{tabular}"])


def _number(entry: Entry) -> str:
    text = entry.shown.replace("−", "-").replace("∞", r"\infty").replace("±", r"\pm")
    text = text.replace(",", "{,}").replace(" [", r"\ [").replace("{,} ", ", ")
    if entry.power is not None:
        text += rf"{{\times}}10^{{{entry.power}}}"
    text = "--" if entry.text == "–" else f"${text}$"
    text = rf"\textbf{{\boldmath {text}}}" if entry.bold else text
    return text + {"*": r"\,$^*$", "†": r"\,$^\dagger$", "": ""}[entry.mark]


def _breakable(text: str, width: float) -> str:
    """Return escaped text in which a word that is wider than this may break anywhere."""
    words = unicodedata.normalize("NFC", text).split()
    return " ".join(
        r"\hspace{0pt}".join(map(escaped, word)) if _text_width(word) > width else escaped(word)
        for word in words
    )


def _heading_lines(column: Column) -> list[str]:
    return textwrap.wrap(
        column.heading,
        12 if " " not in column.heading else 9,
        break_long_words=len(max(column.heading.split(), key=len)) > 12,
    )


def _width(column: Column) -> float:
    if column.is_text:
        return 1 + max(
            map(_text_width, [column.heading, *(entry.text for entry in column.entries)])
        )
    return max(*map(_text_width, _heading_lines(column)), *map(_number_width, column.entries))


def _number_width(entry: Entry) -> float:
    power = (
        0
        if entry.power is None
        else 15.7 + 5.8 * (entry.power < 0) + 3.7 * len(str(abs(entry.power)))
    )
    return (_text_width(entry.shown) + power) * (1.16 if entry.bold else 1) + 6 * bool(entry.mark)


def _text_width(text: str) -> float:
    """Return at least the width in points of Computer Modern at 8 pt, which is wider than Times."""
    narrow, wide = " .,:;'!()[]|iljftr-", "mwMW%@&#∞"
    return sum(
        44 if "U+" in _character(c) else 3.4 if c in narrow else 8.8 if c in wide
        else 4.3 if c.isdigit() and c.isascii() else 4.8 if "a" <= c <= "z" else 6.8
        for c in text
    )  # fmt: skip
