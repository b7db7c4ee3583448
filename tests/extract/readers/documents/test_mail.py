import struct
from email.message import EmailMessage

import pytest

from extract.readers.documents import formats
from extract.readers.documents.mail.headings import get_passage_date
from graph.documents.chunking import split_into_chunks
from graph.model.time_values import parse_time_value
from tests.support.document_client import build_pdf
from tests.support.file_builders import build_compound_file


def build_message(body, *, date="Thu, 20 Jun 2024 10:15:00 +0200", subtype="plain"):
    message = EmailMessage()
    message["Subject"], message["From"], message["Date"] = "Plan", "Ada Lind <ada@example.org>", date
    message.set_content(body, subtype=subtype)
    return message


def get_chunk(parsed, text):
    return next(chunk for chunk in split_into_chunks(parsed.text, parsed.sections, bool) if text in chunk.text)


def get_chunk_date(parsed, text):
    date = get_passage_date(get_chunk(parsed, text).heading, parse_time_value(parsed.document_date))
    return date and str(date.local_date)


@pytest.mark.parametrize(
    ("subtype", "quote"),
    [
        ("plain", "On Mon, 4 Mar 2024 at 11:02, Rui Paz <rui@example.org> wrote:\n> Earlier."),
        ("plain", "On Mon, Mar 4, 2024 at 11:02 AM Rui Paz <\nrui@example.org> wrote:\n\n> Earlier."),
        ("plain", "Am 2024-03-04 um 11:02 schrieb Rui Paz:\n> Earlier."),
        ("plain", "-----Original Message-----\nFrom: Rui Paz\nSent: Monday, March 4, 2024 11:02 AM\n\nEarlier."),
        ("html", "<div>On 4 Mar 2024, at 11:02, Rui Paz wrote:</div><blockquote><p>Hi<p>Earlier.</blockquote>"),
        ("html", "<hr><b>From:</b> Rui Paz<br><b>Sent:</b> 04 March 2024 11:02<p>Earlier."),
    ],
)
def test_quoted_message_keeps_its_author_and_date(subtype, quote):
    parsed = formats.read_document("a.eml", build_message(f"Reply.\n\n{quote}", subtype=subtype).as_bytes())
    assert get_chunk(parsed, "Earlier.").heading == "Plan > Message from Rui Paz, dated 2024-03-04"
    assert (get_chunk_date(parsed, "Reply."), get_chunk_date(parsed, "Earlier.")) == ("2024-06-20", "2024-03-04")


def test_inline_reply_and_nested_quotes_have_their_own_dates():
    body = "On 4 Mar 2024, Rui wrote:\n> First\n\nAnswer\n\n> Second\n> Bo wrote:\n>> Oldest\n"
    parsed = formats.read_document("a.eml", build_message(body).as_bytes())
    dates = [get_chunk_date(parsed, text) for text in ("First", "Answer", "Second", "Oldest")]
    assert dates == ["2024-03-04", "2024-06-20", "2024-03-04", None]


def test_all_parts_are_read_or_listed():
    message = build_message("Before.")
    message.add_attachment(b"\0", "image", "png", filename="logo.png", disposition="inline")
    message.add_attachment("After.", disposition="inline")
    message.add_attachment(build_message("Forwarded.", date="Mon, 01 Jan 2024 09:00:00 +0000"))
    message.add_attachment(build_pdf("", "Attached."), "application", "pdf", filename="plan.pdf")
    message.add_attachment(b"\0", "application", "zip", filename="all.zip")
    parsed = formats.read_document("a.eml", message.as_bytes())
    assert (get_chunk_date(parsed, "After."), get_chunk_date(parsed, "Forwarded.")) == ("2024-06-20", "2024-01-01")
    assert (get_chunk(parsed, "Attached.").heading, get_chunk(parsed, "Attached.").page) == (
        "Plan > Attachment: plan.pdf",
        2,
    )
    assert [warning.partition(" was not read")[0] for warning in parsed.warnings] == [
        "The inline image logo.png",
        "The attachment all.zip",
    ]


def test_mbox_dates_each_message():
    messages = [build_message(">From the start.", date="Mon, 01 Jan 2024 09:00:00 +0000"), build_message("Later.")]
    data = b"".join(b"From ada@example.org Mon Jan  1 09:00:00 2024\n" + message.as_bytes() for message in messages)
    parsed = formats.read_document("a.mbox", data)
    assert (get_chunk_date(parsed, "\nFrom the start."), get_chunk_date(parsed, "Later.")) == (
        "2024-01-01",
        "2024-06-20",
    )


def test_msg_has_headers_body_and_embedded_message():
    def encode_properties(properties):
        return {f"__substg1.0_{key}001F": text.encode("utf-16-le") for key, text in properties.items()}

    submit_time = struct.pack("<HHIQ", 0x40, 0x39, 0, (1_718_878_500 + 11_644_473_600) * 10**7)
    embedded = {"__properties_version1.0": b"", **encode_properties({"0C1A": "Rui", "1000": "Embedded."})}
    root = {
        "__properties_version1.0": bytes(32) + submit_time,
        **encode_properties({"0037": "Café", "0C1A": "Lind, Ada", "5D01": "ada@example.org", "1000": "Zoë is in."}),
        "__attach_version1.0_#00000000": {"__substg1.0_3701000D": embedded},
    }
    parsed = formats.read_document("a.msg", build_compound_file(root))
    assert parsed.text.startswith('# Café\n\nFrom: "Lind, Ada" <ada@example.org>\n')
    assert (get_chunk_date(parsed, "Zoë is in."), get_chunk_date(parsed, "Embedded.")) == ("2024-06-20", None)
