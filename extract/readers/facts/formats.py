"""The supported fact file formats, and their detection.

To add a format, write a module in this package that returns a `Table` (rows under a header) or a `FactFile` (records),
and detect the format in `open_fact_file`.
"""

import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path
from xml.etree.ElementTree import ParseError

from extract.readers import rdf
from extract.readers.facts import delimited, files, json_lines, workbook
from extract.readers.facts.column_mapping import ColumnMapping, is_header
from extract.readers.facts.records import MAX_ROWS_ABOVE_HEADER, FactFile, TableNotFoundError
from extract.readers.facts.triples import open_triples
from extract.readers.office_package import COMPOUND_FILE_SIGNATURE, ZIP_SIGNATURE
from graph.errors import InvalidInputError
from graph.model.ontology import Ontology


def open_fact_file(
    path: Path, name: str, mapping: Mapping[str, str], sheet: str | None, ontology: Ontology
) -> FactFile:
    """Open a fact file, detecting RDF by `name` and other formats by content. Use it inside `translate_read_errors`."""
    if rdf.get_rdf_syntax(name):
        return open_triples(path, name)
    with files.open_bytes(path) as file:
        signature = file.read(4)
    matches_header = partial(is_header, mapping=mapping)
    if signature in (ZIP_SIGNATURE, COMPOUND_FILE_SIGNATURE):
        table = workbook.open_workbook_table(path, matches_header, sheet)
    else:
        with closing(files.read_lines(path)) as lines:
            first_line = next(filter(None, map(str.strip, lines)), None)
        if first_line is None:
            raise InvalidInputError(f"{name} is empty.")
        if first_line.startswith(("{", "[{")) or first_line == "[":
            return json_lines.open_json_lines(path, mapping, ontology)
        table = delimited.open_delimited(path, matches_header)
    if table is None:
        expected_columns = (
            f"the mapped columns ({', '.join(mapping)})" if mapping else "subject, predicate and object or value"
        )
        advice = "A map is COLUMN=TARGET." if mapping else "For other names, or a row for each entity, use --map."
        raise TableNotFoundError(
            f"{name} has no header that names {expected_columns} in its first {MAX_ROWS_ABOVE_HEADER} rows. {advice}"
        )
    column_mapping = ColumnMapping(table.header, mapping, ontology)
    return column_mapping.build_fact_file(lambda: column_mapping.iter_records(table.iter_rows()), table.decimal_mark)


@contextmanager
def translate_read_errors(name: str) -> Iterator[None]:
    """Convert errors from a missing or corrupt file to `InvalidInputError`."""
    try:
        yield
    except UnicodeError:
        raise InvalidInputError(f"{name} does not have one consistent text encoding. Save it as UTF-8.") from None
    except (OSError, EOFError, zlib.error, zipfile.BadZipFile, ParseError) as error:
        raise InvalidInputError(f"{name} cannot be read: {getattr(error, 'strerror', None) or error}.") from None
