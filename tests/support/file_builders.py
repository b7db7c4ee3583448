"""Builders for PDF, Office and Outlook files with a given layout or markup."""

import io
import struct
import zipfile

from PIL import Image, ImageDraw, ImageFont

STRICT_NAMESPACE = "http://purl.oclc.org/ooxml"
_SECTOR_BYTES, _MIN_STREAM_BYTES = 512, 4_096
_END_OF_CHAIN, _FAT_SECTOR, _UNUSED = 0xFFFFFFFE, 0xFFFFFFFD, 0xFFFFFFFF


def build_zip(members):
    with zipfile.ZipFile(file := io.BytesIO(), "w") as package:
        for name, content in members.items():
            package.writestr(name, content)
    return file.getvalue()


def build_strict_docx(body, **parts):
    """Return a Strict Open XML document. `parts` maps a relationship type to the children of that part's root."""

    def build_relationships(targets):
        entries = (
            f'<Relationship Id="{kind}" Type="{STRICT_NAMESPACE}/officeDocument/relationships/{kind}" Target="{name}"/>'
            for kind, name in targets.items()
        )
        return f"<Relationships>{''.join(entries)}</Relationships>"

    namespaces = f'xmlns:w="{STRICT_NAMESPACE}/wordprocessingml/main" xmlns:m="{STRICT_NAMESPACE}/officeDocument/math"'
    contents = {"document": f"<w:body>{body}</w:body>", **parts}
    return build_zip(
        {
            "_rels/.rels": build_relationships({"officeDocument": "word/document.xml"}),
            "word/_rels/document.xml.rels": build_relationships({kind: f"{kind}.xml" for kind in parts}),
            **{f"word/{kind}.xml": f"<w:{kind} {namespaces}>{xml}</w:{kind}>" for kind, xml in contents.items()},
        }
    )


def draw_text(text, x, y, size=10):
    return f"BT /F {size} Tf {x} {y} Td ({text}) Tj ET\n"


def draw_lines(lines, x=72, y=650):
    return "".join(draw_text(line, x, y - 13 * index) for index, line in enumerate(lines))


def render_text_image(lines):
    image = Image.new("L", (1400, 500), "white")
    font = ImageFont.load_default(40)
    ImageDraw.Draw(image).multiline_text((60, 60), "\n".join(lines), font=font, fill="black", spacing=16)
    return image


def draw_scan(image):
    """Return the operators that draw a grayscale `image` over a third of a page."""
    header = f"/W {image.width} /H {image.height} /BPC 8 /CS /G /F /AHx"
    return f"q 612 0 0 260 0 300 cm BI {header} ID {image.tobytes().hex()}> EI Q\n"


def build_pdf_from_streams(*streams, annotations=(), page_entries="", trailer=""):
    """Return a PDF with a page for each content stream. `annotations` are on the first page."""
    kids = " ".join(f"{3 + 2 * index} 0 R" for index in range(len(streams)))
    references = " ".join(f"{3 + 2 * len(streams) + index} 0 R" for index in range(len(annotations)))
    form = f"/AcroForm << /Fields [{references}] >>" if annotations else ""
    objects = [f"<< /Type /Catalog /Pages 2 0 R {form} >>", f"<< /Type /Pages /Kids [{kids}] /Count {len(streams)} >>"]
    font = "<< /Font << /F << /Type /Font /Subtype /Type1 /BaseFont /Helvetica >> >> >>"
    for index, stream in enumerate(streams):
        page = f"/Parent 2 0 R /MediaBox [0 0 612 792] /Resources {font} /Contents {4 + 2 * index} 0 R {page_entries}"
        page += "" if index else f" /Annots [{references}]"
        objects += [f"<< /Type /Page {page} >>", f"<< /Length {len(stream)} >>\nstream\n{stream}\nendstream"]
    objects += [f"<< /Type /Annot {entries} >>" for entries in annotations]
    text, xref_table = "%PDF-1.4\n", "0000000000 65535 f \n"
    for number, body in enumerate(objects, 1):
        xref_table += f"{len(text):010} 00000 n \n"
        text += f"{number} 0 obj\n{body}\nendobj\n"
    size = len(objects) + 1
    end = f"trailer\n<< /Root 1 0 R /Size {size} {trailer} >>\nstartxref\n{len(text)}\n%%EOF"
    return f"{text}xref\n0 {size}\n{xref_table}{end}".encode()


def build_compound_file(root):
    """Return a compound file of up to 60 kB. `root` maps names to bytes, or to dicts for storages.

    Streams are padded with NULs to 4,096 bytes, so that no mini stream is needed.
    """
    fat, sectors, entries = [_FAT_SECTOR], bytearray(), []

    def append_chain(content):
        start, count = len(fat), -(-len(content) // _SECTOR_BYTES)
        fat.extend([*range(start + 1, start + count), _END_OF_CHAIN])
        sectors.extend(content.ljust(count * _SECTOR_BYTES, b"\0"))
        return start

    def append_entry(name, value, sibling):
        index, child, start, size = len(entries), _UNUSED, _END_OF_CHAIN, 0
        entries.append(b"")
        if isinstance(value, dict):
            kind = 1 if index else 5
            for child_name, child_value in value.items():
                child = append_entry(child_name, child_value, child)
        else:
            content = value.ljust(_MIN_STREAM_BYTES, b"\0")
            kind, start, size = 2, append_chain(content), len(content)
        fields = (name.encode("utf-16-le"), 2 * len(name) + 2, kind, 1, _UNUSED, sibling, child, start, size)
        entries[index] = struct.pack("<64sHBBIII36xIQ", *fields)
        return index

    append_entry("Root Entry", root, _UNUSED)
    directory_start = append_chain(b"".join(entries))
    header = bytes.fromhex("d0cf11e0a1b11ae1") + struct.pack(
        "<16x5H6x10I", 62, 3, 0xFFFE, 9, 6, 0, 1, directory_start, 0, _MIN_STREAM_BYTES, _END_OF_CHAIN, 0,
        _END_OF_CHAIN, 0, 0,
    )  # fmt: skip
    fat_sector = struct.pack(f"<{len(fat)}I", *fat)
    return header.ljust(_SECTOR_BYTES, b"\xff") + fat_sector.ljust(_SECTOR_BYTES, b"\xff") + bytes(sectors)
