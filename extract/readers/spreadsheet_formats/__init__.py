"""One module for each spreadsheet file format. Use them through `extract.readers.spreadsheets`."""
