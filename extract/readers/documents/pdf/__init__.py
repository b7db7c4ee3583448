"""The PDF reader: words from PDFium or OCR, ordered into columns, paragraphs and tables."""
