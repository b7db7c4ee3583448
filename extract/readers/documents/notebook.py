"""Reader for Jupyter notebooks."""

import json
import re

from extract.readers.documents.text_builder import (
    ParsedDocument,
    TextBuilder,
)


def read_notebook(text: str) -> ParsedDocument:
    """Read a notebook's cells and their text output."""
    builder = TextBuilder()
    for cell in json.loads(text)["cells"]:
        cell_source = "".join(cell["source"])
        if cell["cell_type"] == "markdown":
            _add_markdown(builder, cell_source)
        else:
            builder.add_paragraph(cell_source)
        for output in cell.get("outputs", ()):
            builder.add_paragraph("".join(output.get("text") or output.get("data", {}).get("text/plain", "")))
    return builder.build_document()


def _add_markdown(builder: TextBuilder, text: str) -> None:
    for part in re.split(r"(?ms)(^```.*?^```|^#{1,6} [^\n]*)", text):
        if heading := re.fullmatch(r"(#{1,6}) (.*)", part):
            builder.add_heading(len(heading[1]), heading[2])
        else:
            builder.add_paragraph(part)
