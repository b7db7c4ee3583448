import pytest

from extract.services.redaction import redact_secrets

# Assembled from parts, so that secret scanners do not report this file.
RANDOM_TEXT = "x7Kq2mZp9Lw4Rt8Vb3Nc6Hd1Fg5Js0YaE2uWiO4P"
PRIVATE_KEY = "-----BEGIN RSA " + f"PRIVATE KEY-----\n{RANDOM_TEXT}\nshort==\n-----END RSA PRIVATE KEY-----"


@pytest.mark.parametrize(
    ("template", "secret"),
    [
        ("The deploy user has {}.", "AKIA" + "IOSFODNN7EXAMPLQ"),
        ("Clone with {} for now", "ghp_" + RANDOM_TEXT[:36]),
        ("Stripe: {}, live", "sk_live_" + RANDOM_TEXT),
        ("Use {} with the SDK", "sk-proj-" + RANDOM_TEXT),
        ("The bot uses {}", "xoxb-" + "1234567890-1234567890-abcDEF123456"),
        ("My token: {}", "utp_pat_" + "a" * 43),
        ("The access token {} expired", "utp_oat_" + "a" * 43),
        ("Refresh with {}.", "utp_ort_" + "a" * 43 + "." + "b" * 43),
        ("Connect to postgres://app:{}@db.internal/app", "swordfish"),
        ("DB_PASSWORD={} in the env file", "swordfish"),
        ("The password for the staging db is {}.", "Tr0ub4dor&3"),
        ('The wifi password is "{}" this month', "correct horse battery"),
        ("api_key: {}", "9f86d081884c7d659a2feaa0c55ad015"),
        ("Send Authorization: Bearer {}", "9f86d081884c7d659a2f"),
        ("Key:\n{}\nRotate it yearly.", PRIVATE_KEY),
        ("It signs with {} for now", RANDOM_TEXT),
    ],
)
def test_secret_is_replaced_and_other_text_is_kept(template, secret):
    result = redact_secrets(template.format(secret))
    assert (result.text, len(result.secret_types)) == (template.format("[REDACTED]"), 1)


@pytest.mark.parametrize(
    "text",
    [
        "The password is stored in 1Password, and the token is rotated monthly.",
        "Set API_KEY=$STRIPE_KEY, or password: <your password>.",
        "The secret is STRIPE_SECRET_KEY in the vault. The token is short-lived.",
        "Fixed in commit 9f86d081884c7d659a2feaa0c55ad015a3bf4f1b, request 123e4567-e89b-12d3-a456-426614174000.",
        "See https://wiki.example.org/spaces/Engineering/pages/12345/Quarterly-Planning-Notes-For-Q3",
        "The secretary is Jean-Luc. max_tokens: 128000. The tokenizer is o200k_base.",
        "The password is [REDACTED].",
    ],
)
def test_text_without_secret_is_unchanged(text):
    result = redact_secrets(text)
    assert (result.text, result.secret_types) == (text, [])
