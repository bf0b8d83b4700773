"""CSV and JSON lines as a list of nodes. Unlike in a suite's tables, only blank rows are passed over."""

import csv
import io
from dataclasses import replace

from pact.errors import PactError, Place, refusal
from pact.loader.nodes import Node
from pact.loader.tables import MAX_CELL_CHARACTERS
from pact.loader.yaml_nodes import duplicate, read_json


def read_csv(text: str, name: str) -> Node:
    """The first row names the columns. Commas part them, unless that row has none but has semicolons or tabs."""
    csv.field_size_limit(MAX_CELL_CHARACTERS)
    head = text.lstrip("\n").partition("\n")[0]
    reader = csv.reader(io.StringIO(text), delimiter=next((sign for sign in ",;\t" if sign in head), ","), strict=True)
    fix = 'start with the header; put double quotes around a value that holds a comma or a quote, and write that as ""'
    rows: list[Node] = []
    header: list[str] = []
    place = Place(name, 1)
    try:
        for cells in reader:
            if not header:
                header = [cell.strip() for cell in cells] if any(cells) else []
                if twice := next((each for each in header if each and header.count(each) > 1), None):
                    raise PactError(duplicate(twice, place, place))
            elif "".join(cells).strip():
                if len(cells) != len(header) or any(cell for key, cell in zip(header, cells, strict=True) if not key):
                    cause = f"the row's {len(cells)} values do not fit the {sum(map(bool, header))} named columns"
                    raise refusal(place, cause, "syntax", fix)
                rows.append(
                    Node({key: Node(cell, place) for key, cell in zip(header, cells, strict=True) if key}, place)
                )
            place = Place(name, reader.line_num + 1)
    except csv.Error as error:
        raise refusal(place, f"the row cannot be split: {error}", "syntax", fix) from None
    return Node(rows, Place(name, 1))


def read_jsonl(text: str, name: str) -> Node:
    rows = []
    for number, line in enumerate(text.split("\n"), 1):
        try:
            rows += [_placed(read_json(line, name), Place(name, number))] if line.strip() else []
        except PactError as error:
            moved = replace(error.diagnostics[0], place=Place(name, number), fix="write one JSON object a line")
            raise PactError(moved) from None
    return Node(rows, Place(name, 1))


def _placed(node: Node, place: Place) -> Node:
    node.place = place
    for child in (
        node.value.values() if isinstance(node.value, dict) else node.value if isinstance(node.value, list) else ()
    ):
        _placed(child, place)
    return node
