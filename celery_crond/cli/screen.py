"""Puts text and tables on the terminal. All of it passes through here, so no escape code does."""

import json
import sys
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import chain, groupby, islice, takewhile
from typing import Any, NamedTuple

import click
from rich.cells import cell_len
from rich.console import Console
from rich.segment import Segment, Segments
from rich.style import Style
from rich.table import Table
from rich.text import Text

from celery_crond.util.batches import batches
from celery_crond.util.text import printable, printable_lines

# rich takes about a millisecond to lay out a row.
_MOST_LAID_OUT = 300
_PIPED_WIDTH = 80
_PRINTED_AT_ONCE = 1000

# Text with a style, or several such pieces.
Piece = tuple[str, str]
Cell = str | None | Sequence[Piece]
LINE_BREAK: Piece = ("\n", "")


class Column(NamedTuple):
    title: str
    # The most that it takes; with 0, what it needs and can get.
    width: int = 0
    wraps: bool = True
    # Whether each cell begins with a name. On a wide terminal, it widens to keep those whole.
    has_names: bool = False


class Row(NamedTuple):
    cells: Sequence[Cell]
    # It has a line of its own below the row, across all columns.
    footnote: str | None = None


class _ShortCell(NamedTuple):
    """A cell's first line, ready to be printed."""

    segments: tuple[Segment, ...]
    width: int


def console(*, stderr: bool = False) -> Console:
    stream = sys.stderr if stderr else sys.stdout
    if hasattr(stream, "reconfigure"):
        stream.reconfigure(errors="replace")
    return Console(
        stderr=stderr,
        width=None if stream.isatty() else _PIPED_WIDTH,
        no_color=click.get_current_context().meta.get("crond.no_color") or None,
        highlight=False,
        markup=False,
        emoji=False,
    )


def say(cell: Cell, *, indent: int = 0) -> None:
    screen = console()
    for line in _text(cell).wrap(screen, screen.width - indent, overflow="fold"):
        line.rstrip()
        screen.print(Text(" " * indent) + line)


def show_json(data: object) -> None:
    click.echo(json.dumps(data, indent=2))


def show_json_list(items: Iterable[object]) -> None:
    """As `show_json` prints a list, without holding more of it than the text."""
    # All are read first, so that an error leaves no half of a list behind.
    texts = ["\n  " + json.dumps(item, indent=2).replace("\n", "\n  ") for item in items]
    opening = "["
    for batch in batches(texts, _PRINTED_AT_ONCE):
        click.echo(opening + ",".join(batch), nl=False)
        opening = ","
    click.echo("\n]" if texts else "[]")


def show_output(pieces: Iterable[str]) -> None:
    """A command's output, in its own lines, with nothing in it that a terminal would act on."""
    stream, last = console().file, "\n"
    for piece in filter(None, pieces):
        last = printable_lines(piece)
        stream.write(last)
        stream.flush()
    if not last.endswith("\n"):
        stream.write("\n")


def show_table(columns: Sequence[Column], rows: Iterable[Sequence[Cell]]) -> None:
    show_rows(columns, map(Row, rows))


def show_rows(columns: Sequence[Column], rows: Iterator[Row]) -> None:
    first_rows = list(islice(rows, _MOST_LAID_OUT + 1))
    if len(first_rows) > _MOST_LAID_OUT:
        _show_long_table(columns, chain(first_rows, rows))
    else:
        _show_short_table(columns, first_rows)


def _show_short_table(columns: Sequence[Column], rows: Sequence[Row]) -> None:
    screen = console()
    columns = [
        _widen(column, [row.cells[at] for row in rows], screen.width)
        if column.has_names
        else column
        for at, column in enumerate(columns)
    ]
    has_titles = any(column.title for column in columns)
    table = Table(box=None, pad_edge=False, show_header=has_titles, header_style="bold")
    for title, width, wraps, has_names in columns:
        # rich narrows any column that has no fixed width.
        size: dict[str, Any] = {"width" if has_names else "max_width": width or None}
        table.add_column(title, no_wrap=not wraps, overflow="fold", **size)
    for number, row in enumerate(rows):
        table.add_row(*map(_text, row.cells), style=Style(meta={"row": number}))
    segments = []
    for row_number, lines in groupby(screen.render_lines(table, pad=False), _find_row_number):
        segments += [segment for line in lines for segment in (*line, Segment.line())]
        if row_number >= 0:
            segments += _footnote(rows[row_number].footnote, screen.width)
    screen.print(Segments(segments))


def _widen(column: Column, cells: Sequence[Cell], screen_width: int) -> Column:
    """It gets what its names need, and no more than its usual width for the lines below them."""
    lines = [_text(cell).plain.split("\n") for cell in cells]
    longest_name = max((cell_len(name) for name, *_ in lines), default=0)
    longest_line = max((cell_len(line) for cell in lines for line in cell), default=0)
    wanted = max(longest_name, min(longest_line, column.width), len(column.title))
    return column._replace(width=min(wanted, _most_for_names(column, screen_width)))


def _most_for_names(column: Column, screen_width: int) -> int:
    return column.width + max(screen_width - _PIPED_WIDTH, 0)


def _find_row_number(line: Sequence[Segment]) -> int:
    """That of the titles is -1."""
    style = line[0].style if line else None
    return int(style.meta.get("row", -1)) if style else -1


def _footnote(text: str | None, width: int) -> list[Segment]:
    if not text:
        return []
    line = Text(f"  {printable(text)}")
    line.truncate(width, overflow="ellipsis")
    return [Segment(line.plain, Style(dim=True)), Segment.line()]


def _pieces(cell: Cell) -> list[Piece]:
    pieces = [(cell or "", "")] if cell is None or isinstance(cell, str) else cell
    return [piece if piece is LINE_BREAK else (printable(piece[0]), piece[1]) for piece in pieces]


def _text(cell: Cell) -> Text:
    return Text.assemble(*_pieces(cell))


def _show_long_table(columns: Sequence[Column], rows: Iterable[Row]) -> None:
    """Each row's first line alone, and nothing is cut. It keeps no more of a row than that."""
    screen = console()
    screen_width = screen.width
    lines = [tuple(_shorten([(column.title, "bold")]) for column in columns)]
    footnotes: list[str | None] = [None]
    for row in rows:
        lines.append(tuple(map(_shorten, row.cells)))
        footnotes.append(row.footnote)
    widths = []
    for at, column in enumerate(columns):
        most = _most_for_names(column, screen_width) if column.has_names else column.width
        widths.append(min(max(line[at].width for line in lines), most or screen_width // 3))
    for batch in batches(zip(lines, footnotes, strict=True), _PRINTED_AT_ONCE):
        segments = []
        for line, footnote in batch:
            segments += _align(line, widths, screen_width) + _footnote(footnote, screen_width)
        screen.print(Segments(segments), crop=False)


def _shorten(cell: Cell) -> _ShortCell:
    pieces = [(cell or "", "")] if cell is None or isinstance(cell, str) else cell
    return _prepare(tuple(takewhile(lambda piece: piece is not LINE_BREAK, pieces)))


@lru_cache(maxsize=10_000)
def _prepare(pieces: tuple[Piece, ...]) -> _ShortCell:
    """Most cells but the names come many times over, so their rows share them."""
    segments = tuple(
        Segment(printable(text), Style.parse(style) if style else None) for text, style in pieces
    )
    return _ShortCell(segments, sum(cell_len(segment.text) for segment in segments))


def _align(cells: Sequence[_ShortCell], widths: Sequence[int], screen_width: int) -> list[Segment]:
    """A cell that is too wide pushes the next ones along, and into a further line if need be."""
    segments = []
    used = start = 0
    for cell, room in zip(cells, widths, strict=True):
        gap = max(start - used, 1 if used else 0)
        if used and used + gap + cell.width > screen_width:
            segments.append(Segment.line())
            used, gap = 0, 2
        if cell.width:
            segments += [Segment(" " * gap), *cell.segments]
            used += gap + cell.width
        start += room + 2
    return [*segments, Segment.line()]
