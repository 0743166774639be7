"""Puts text and tables on the terminal. All of it passes through here, so no escape code does."""

import json
import sys
from collections.abc import Iterable, Mapping, Sequence
from itertools import groupby
from typing import Any, NamedTuple

import click
from rich.cells import cell_len
from rich.console import Console
from rich.segment import Segment, Segments
from rich.style import Style
from rich.table import Table
from rich.text import Text

from celery_crond.util.text import printable, printable_lines

# rich takes about a millisecond to lay out a row.
_MOST_LAID_OUT = 300
_PIPED_WIDTH = 80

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


def show_output(pieces: Iterable[str]) -> None:
    """A command's output, in its own lines, with nothing in it that a terminal would act on."""
    stream, last = console().file, "\n"
    for piece in filter(None, pieces):
        last = printable_lines(piece)
        stream.write(last)
        stream.flush()
    if not last.endswith("\n"):
        stream.write("\n")


def show_table(
    columns: Sequence[Column], rows: Sequence[Sequence[Cell]], footnotes: Sequence[str | None] = ()
) -> None:
    """A row's footnote has a line of its own below it, across all columns."""
    screen = console()
    below = {row: _footnote(text, screen.width) for row, text in enumerate(footnotes) if text}
    columns = [
        _widen(column, [row[at] for row in rows], screen.width) if column.has_names else column
        for at, column in enumerate(columns)
    ]
    if len(rows) > _MOST_LAID_OUT:
        return screen.print(Segments(_lines(columns, rows, screen.width, below)), crop=False)
    has_titles = any(column.title for column in columns)
    table = Table(box=None, pad_edge=False, show_header=has_titles, header_style="bold")
    for title, width, wraps, has_names in columns:
        # rich narrows any column that has no fixed width.
        size: dict[str, Any] = {"width" if has_names else "max_width": width or None}
        table.add_column(title, no_wrap=not wraps, overflow="fold", **size)
    for number, row in enumerate(rows):
        table.add_row(*map(_text, row), style=Style(meta={"row": number}))
    segments = []
    for row_number, lines in groupby(screen.render_lines(table, pad=False), _find_row_number):
        segments += [segment for line in lines for segment in (*line, Segment.line())]
        segments += below.get(row_number, ())
    return screen.print(Segments(segments))


def _widen(column: Column, cells: Sequence[Cell], screen_width: int) -> Column:
    """It gets what its names need, and no more than its usual width for the lines below them."""
    lines = [_text(cell).plain.split("\n") for cell in cells]
    longest_name = max((cell_len(name) for name, *_ in lines), default=0)
    longest_line = max((cell_len(line) for cell in lines for line in cell), default=0)
    wanted = max(longest_name, min(longest_line, column.width), len(column.title))
    return column._replace(width=min(wanted, column.width + max(screen_width - _PIPED_WIDTH, 0)))


def _find_row_number(line: Sequence[Segment]) -> int:
    """That of the titles is -1."""
    style = line[0].style if line else None
    return int(style.meta.get("row", -1)) if style else -1


def _footnote(text: str, width: int) -> list[Segment]:
    line = Text(f"  {printable(text)}")
    line.truncate(width, overflow="ellipsis")
    return [Segment(line.plain, Style(dim=True)), Segment.line()]


def _pieces(cell: Cell) -> list[Piece]:
    pieces = [(cell or "", "")] if cell is None or isinstance(cell, str) else cell
    return [piece if piece is LINE_BREAK else (printable(piece[0]), piece[1]) for piece in pieces]


def _text(cell: Cell) -> Text:
    return Text.assemble(*_pieces(cell))


def _lines(
    columns: Sequence[Column],
    rows: Sequence[Sequence[Cell]],
    width: int,
    below: Mapping[int, list[Segment]],
) -> list[Segment]:
    """A long table: each row's first line alone, and nothing is cut."""
    cells = [[[(column.title, "bold")] for column in columns]]
    for row in rows:
        pieces = map(_pieces, row)
        cells.append([p[: p.index(LINE_BREAK)] if LINE_BREAK in p else p for p in pieces])
    sizes = [[sum(cell_len(text) for text, _ in cell) for cell in row] for row in cells]
    widths = [
        min(max(size[at] for size in sizes), column.width or width // 3)
        for at, column in enumerate(columns)
    ]
    segments = []
    for number, (pieces_of_row, size) in enumerate(zip(cells, sizes, strict=True), -1):
        used = start = 0
        for cell, length, room in zip(pieces_of_row, size, widths, strict=True):
            gap = max(start - used, 1 if used else 0)
            if used and used + gap + length > width:
                segments.append(Segment("\n"))
                used, gap = 0, 2
            segments.append(Segment(" " * gap if length else ""))
            segments += [
                Segment(text, Style.parse(style) if style else None) for text, style in cell
            ]
            if length:
                used += gap + length
            start += room + 2
        segments += [Segment("\n"), *below.get(number, ())]
    return segments
