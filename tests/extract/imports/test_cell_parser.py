import pytest

HEADER = "subject,predicate,object,valid_from\n"


@pytest.mark.parametrize(
    ("other_row", "options", "expected"),
    [
        ("", {"date_order": "mdy"}, "03-04"),
        ("Bo,uses,Wick,12.25.2021", {}, "03-04"),
        ('Bo,birth_date,"Tue, 12/25/1990",', {}, "03-04"),
        ("", {}, "04-03"),
    ],
)
def test_dotted_dates_follow_date_order_of_file(ledger, import_file, other_row, options, expected):
    import_file(f"{HEADER}Ada,uses,Wick,03.04.2021\nAda,birth_date,03.04.1990,\n{other_row}", **options)
    assert ledger.describe_facts("Ada") == [f"Ada birth date 1990-{expected}", f"Ada uses Wick (since 2021-{expected})"]


def test_column_is_never_read_in_two_date_orders(import_file):
    file = HEADER + "".join(f"Ada,uses,Wick,{day}\n" for day in ("25.12.2021", "12.25.2021", "03.04.2021"))
    assert [(row, "both orders" in reason) for row, reason in import_file(file).invalid] == [(4, True)]
    assert [(row, "mdy" in reason) for row, reason in import_file(file, date_order="mdy").invalid] == [(2, True)]


def test_new_predicate_stores_codes_as_text_and_quantities_as_numbers(ledger, import_file):
    codes = {
        "seat": "4B", "part": "12E3", "edition": "3.10", "temperature": "300 K", "gate": "12A", "item": "SKU 1234",
        "phone": "555 123 456", "host": "192.168.100.200", "firmware_version": "2.5",
    }  # fmt: skip
    quantities = {"price": "3.10", "raised": "$40M", "stake": "12.50%", "drift": "1.2E-3", "deposit": "1200.50"}
    import_file("subject,predicate,value\n" + "".join(f"Ada,{k},{v}\n" for k, v in (codes | quantities).items()))
    values = {fact.predicate.key: (str(fact.value), fact.value.datatype) for fact in ledger.list_facts("Ada")}
    assert values == {key: (text, "text") for key, text in codes.items()} | {
        "price": ("3.1", "number"), "raised": ("40000000 USD", "number"), "stake": ("12.5 %", "number"),
        "drift": ("0.0012", "number"), "deposit": ("1200.5", "number"),
    }  # fmt: skip


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        ("Ada,salary,70.000 €,", "70000 EUR"),
        ('Ada,salary,"£40,000",', "40000 GBP"),
        ('Ada,salary,"60,000",USD', "60000 USD"),
        ("Ada,salary,€1.859,\nBo,salary,€1.79,", "1.859 EUR"),
    ],
)
def test_amount_of_money_is_grouped_unless_column_has_that_decimal_mark(ledger, import_file, rows, expected):
    import_file(f"subject,predicate,value,unit\n{rows}")
    assert ledger.describe_facts("Ada") == [f"Ada salary {expected}"]


def test_contradictory_currency_and_ambiguous_grouping_are_rejected(import_file):
    report = import_file('subject,predicate,value,unit\nAda,salary,"$60,000",EUR\nBo,salary,70.000,')
    assert "written in $, and its unit is EUR" in report.invalid[0].reason
    assert "70.000 or 70000" in report.invalid[1].reason
