import textwrap

import pytest

from extract.imports.options import ImportOptions
from extract.imports.same_names import parse_same_name_decisions
from extract.readers.facts.column_mapping import parse_column_mapping
from extract.services.fact_import import import_facts
from graph.documents import versions
from graph.model.time_values import parse_optional_time


@pytest.fixture
def import_file(ledger, tmp_path):
    """Return a function that imports a file with the given content, and returns the report."""

    def import_content(content, name="facts.csv", date=None, map=(), same_name_decisions=(), **options):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else textwrap.dedent(content).lstrip("\n").encode())
        options["same_name_decisions"] = parse_same_name_decisions(same_name_decisions)
        options = ImportOptions(document_date=parse_optional_time(date), mapping=parse_column_mapping(map), **options)
        return import_facts(ledger.conn, ledger.auth, path, options)

    return import_content


@pytest.fixture
def delete_import(ledger):
    def delete_import_document(report):
        with ledger.write_transaction("document.delete") as tx:
            versions.delete_document(tx, report.document_id)

    return delete_import_document


@pytest.fixture
def restore_import(ledger):
    def restore_import_document(report):
        with ledger.write_transaction("document.restore") as tx:
            versions.restore_document(tx, report.document_id)

    return restore_import_document
