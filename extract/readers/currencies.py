"""Currency symbols and ISO 4217 codes."""

from graph.model.locale import DOLLAR_CURRENCIES

CURRENCY_SYMBOLS = {
    "$": "USD", "US$": "USD", "A$": "AUD", "AU$": "AUD", "C$": "CAD", "CA$": "CAD", "NZ$": "NZD", "HK$": "HKD",
    "S$": "SGD", "MX$": "MXN", "R$": "BRL", "€": "EUR", "£": "GBP", "₹": "INR", "₩": "KRW", "₪": "ILS", "₺": "TRY",
    "₽": "RUB", "₴": "UAH", "zł": "PLN", "Kč": "CZK", "¥": "¥", "kr": "kr",
}  # fmt: skip
"""The unit that each symbol stands for. `¥` and `kr` have no predominant currency, so they are stored as written."""

_SHARED_SYMBOLS = {"$": DOLLAR_CURRENCIES, "¥": {"JPY", "CNY"}, "kr": {"DKK", "ISK", "NOK", "SEK"}}
_THREE_DECIMAL_CURRENCIES = frozenset({"BHD", "IQD", "JOD", "KWD", "LYD", "OMR", "TND"})
_CURRENCY_CODES = (
    DOLLAR_CURRENCIES
    | _THREE_DECIMAL_CURRENCIES
    | frozenset(
        "AED AFN ALL AMD AOA AWG AZN BAM BDT BGN BIF BOB BRL BTN BWP BYN CDF CHF CNY CRC CVE CZK DJF DKK "  # noqa: SIM905
        "DZD EGP ERN ETB EUR FKP GBP GEL GHS GIP GMD GNF GTQ HNL HTG HUF IDR ILS INR IRR ISK JPY KES KGS KHR KMF KPW "
        "KRW KZT LAK LBP LKR LSL MAD MDL MGA MKD MMK MNT MOP MRU MUR MVR MWK MYR MZN NGN NIO NOK NPR PAB PEN PGK PHP "
        "PKR PLN PYG QAR RON RSD RUB RWF SAR SCR SDG SEK SHP SLE SOS SSP STN SYP SZL THB TJS TMT TOP TRY TZS UAH UGX "
        "UZS VES VND VUV WST XAF XCG XOF XPF YER ZAR ZMW ZWG".split()
    )
)


def is_currency(unit: str | None) -> bool:
    return unit in CURRENCY_SYMBOLS or unit in _CURRENCY_CODES


def has_fewer_than_three_decimals(unit: str | None) -> bool:
    """Return whether `unit` is a currency in which three digits after a separator can only be a group of thousands."""
    return is_currency(unit) and unit not in _THREE_DECIMAL_CURRENCIES


def are_units_compatible(first: str, second: str) -> bool:
    """Return whether both can name one unit, as `$` and CAD do."""
    return (
        CURRENCY_SYMBOLS.get(first, first).lower() == CURRENCY_SYMBOLS.get(second, second).lower()
        or second.upper() in _SHARED_SYMBOLS.get(first, ())
        or first.upper() in _SHARED_SYMBOLS.get(second, ())
    )
