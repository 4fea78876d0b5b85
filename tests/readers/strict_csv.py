"""Prints a CSV file's rows as JSON, and fails on whatever Python's strict reader does.

A cell in quotes becomes a string. Any other has to be a number, and becomes one.
"""

import csv
import json
import sys


def main(path: str) -> None:
    csv.field_size_limit(1 << 20)
    with open(path, newline="", encoding="utf-8", errors="strict") as file:
        header, *rows = csv.reader(file, strict=True, quoting=csv.QUOTE_NONNUMERIC)
    if any(len(row) != len(header) for row in rows):
        sys.exit("a row has more or fewer cells than the header")
    json.dump([dict(zip(header, row)) for row in rows], sys.stdout)


main(sys.argv[1])
