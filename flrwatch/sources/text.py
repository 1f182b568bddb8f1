"""A file, or a workbook's sheet, as text."""

import csv
import gzip
import io
import zlib
from datetime import datetime, timedelta
from pathlib import Path

from flrwatch.schemas.errors import SourceError
from flrwatch.schemas.limits import MAX_TEXT_BYTES
from flrwatch.sources.table import choices, match

# Single-byte code pages cannot be told apart reliably, and a guess that changed would rename segments.
ENCODINGS = ["utf-8", "windows-1252"]


def decoded(path: Path, encoding: str | None) -> tuple[str, str]:
    """Return a file's text, and a description of how it was decoded."""
    from bs4.dammit import UnicodeDammit

    try:
        with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
            content = file.read(MAX_TEXT_BYTES + 1) if path.stat().st_size <= MAX_TEXT_BYTES else None
    except (OSError, EOFError, zlib.error) as error:
        raise SourceError(f"cannot read {path}: {error}") from None
    if content is None or len(content) > MAX_TEXT_BYTES:
        raise SourceError(f"{path.name} is over {MAX_TEXT_BYTES:,} bytes; split it, or convert it to Parquet")
    wanted = [encoding] if encoding else ENCODINGS
    found = UnicodeDammit(content, user_encodings=wanted)
    known = found.original_encoding in (*wanted, found.detector.sniffed_encoding)
    if found.detector.markup and (found.contains_replacement_characters or not known):
        raise SourceError(
            f"{path.name} is not text in {' or '.join(wanted)}; save it as UTF-8, or set `encoding`"
        )
    text = found.unicode_markup or ""
    return text.replace("\0", "").replace("\r\n", "\n").replace("\r", "\n"), f"{found.original_encoding} text"


def sheet_as_text(path: Path, wanted: str | None) -> tuple[str, str]:
    """Return a workbook's sheet as CSV text, and a description of which sheet it is."""
    from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

    try:
        with CalamineWorkbook.from_path(path) as book:
            names = [s.name for s in book.sheets_metadata if s.visible == SheetVisibleEnum.Visible]
            if wanted is not None:
                if (name := match(wanted, book.sheet_names)) is None:
                    raise SourceError(
                        f"{path.name} has no sheet `{wanted}`; {choices(wanted, book.sheet_names)}"
                    )
                names = [name]
            sheets = (
                book.get_sheet_by_name(name, load_merged_cells=False) for name in names or book.sheet_names
            )
            sheet = max(sheets, key=lambda sheet: sheet.height * sheet.width)
            rows = sheet.to_python(skip_empty_area=False)
    except (CalamineError, OSError) as error:
        raise SourceError(f"cannot read the workbook {path.name}: {error}; save it again") from None
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(map(_spelt, row) for row in rows)
    return text.getvalue().replace("\r", " "), f"sheet `{sheet.name}`"


def _spelt(cell: object) -> object:
    if isinstance(cell, float):
        # A fourth decimal keeps 1.234 from looking like a thousand.
        text = repr(cell).removesuffix(".0")
        return text + "0" if text[-4:-3] == "." and text[-3:].isdigit() else text
    if isinstance(cell, datetime):
        # Filling a column of times downwards leaves midnight a few milliseconds short.
        return (cell + timedelta(milliseconds=50)).isoformat(" ", "milliseconds")[:-2]
    if isinstance(cell, timedelta):
        minutes, seconds = divmod(round(cell.total_seconds()), 60)
        return f"{minutes // 60}:{minutes % 60:02}:{seconds:02}"
    return cell
