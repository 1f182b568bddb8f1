"""Bringing a store of any earlier format, or an empty file, up to the current one.

The tables first take the shape of their models. Then `N.sql` fills in what format N added, for each N in turn.
"""

from importlib.resources import files

import duckdb

from flrwatch.store.connection import FORMAT


def migrate(con: duckdb.DuckDBPyConnection, found: int) -> None:
    """`found` is the file's format, or 0 if it is empty."""
    if found == FORMAT:
        return
    from flrwatch.store.ddl import create_views, shape_tables

    con.begin()
    shape_tables(con)
    for number in range(found + 1, FORMAT + 1) if found else ():
        con.execute(files(__package__).joinpath(f"{number}.sql").read_text("utf-8"))
    create_views(con)
    con.execute("DELETE FROM private.format")
    con.execute("INSERT INTO private.format (version) VALUES (?)", [FORMAT])
    con.commit()
