"""Describes a CSV file: python3 survey.py FILE"""

import codecs
import csv
import io
import sys
from collections import Counter
from pathlib import Path


def decoded(data: bytes) -> str:
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return data.decode("utf-16")
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError:
        return data.decode("cp1252", errors="replace")


def described(cells: list[str]) -> str:
    values = Counter(cell for cell in cells if cell)
    head = f"{len(cells) - sum(values.values())} blank, {len(values)} distinct"
    try:
        numbers = [float(value) for value in values]
        return f"{head}, numbers from {min(numbers):.12g} to {max(numbers):.12g}"
    except ValueError:
        return f"{head}, commonest {[(value[:40], n) for value, n in values.most_common(3)]}"


def main(path: str) -> None:
    text = decoded(Path(path).read_bytes())
    separator = max(",;\t|", key=text.partition("\n")[0].count)
    csv.field_size_limit(len(text) + 1)
    lines = csv.reader(io.StringIO(text, newline=""), delimiter=separator)
    if not (table := [tuple(cell.strip() for cell in row) for row in lines if row]):
        sys.exit("The file is empty.")
    header, *rows = table
    ragged = sum(len(row) != len(header) for row in rows)
    print(f"separator {separator!r}, {len(rows)} rows, {len(rows) - len(set(rows))} repeated")
    print(f"{ragged} of another width; the last is {list(table[-1])}")
    for index, name in enumerate(header):
        print(f"{name}: {described([row[index] if row[index:] else '' for row in rows])}")


if __name__ == "__main__":
    main(sys.argv[1])
