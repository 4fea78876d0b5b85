"""sql.py sqlite|duckdb PATH SQL...: prints each query's rows, all as one JSON list.

For DuckDB, PATH is a folder of Parquet tables, each of which becomes a view.
"""

import json
import sqlite3
import sys
from pathlib import Path
from typing import Any


def connect(reader: str, path: Path) -> Any:
    if reader == "sqlite":
        return sqlite3.connect(f"{path.as_uri()}?mode=ro", uri=True)
    import duckdb

    database = duckdb.connect(config={"autoinstall_known_extensions": False, "threads": 1})
    for table in path.glob("[a-z]*"):
        database.read_parquet(f"{table}/*/*.parquet", hive_partitioning=True).create_view(table.name)
    return database


def main(reader: str, path: str, *queries: str) -> None:
    database = connect(reader, Path(path).resolve())
    json.dump([database.execute(query).fetchall() for query in queries], sys.stdout)


main(*sys.argv[1:])
