"""Convert files to text, with headings, page numbers and a document date. `formats` lists the readers."""
