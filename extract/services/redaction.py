"""Redaction of keys, tokens and passwords, by the detectors of detect-secrets. No detector contacts a service."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache

from detect_secrets.core.plugins.util import get_mapping_from_secret_type_to_class
from detect_secrets.filters import heuristic
from detect_secrets.plugins import keyword
from detect_secrets.plugins.base import RegexBasedDetector
from detect_secrets.plugins.high_entropy_strings import Base64HighEntropyString

PLACEHOLDER = "[REDACTED]"
_MIN_PASSWORD_CHARS = 6

# The library scans source code line by line. These add formats that it lacks, and multi-line keys.
_ADDITIONAL_PATTERNS = {
    "Hitherto Token": re.compile(r"utp_[a-z]{3}_[\w-]{20,}(?:\.[\w-]{20,})?"),  # personal, OAuth access or refresh
    "Private Key": re.compile(
        r"(?<!-)-*BEGIN [A-Z0-9 ]*PRIVATE KEY(?: BLOCK)?-+"
        r"(?:.*?-*END [A-Z0-9 ]*PRIVATE KEY(?: BLOCK)?-*|(?:\s+[\w+/=]{16,})+)",
        re.DOTALL,
    ),
    "API Key": re.compile(
        r"\b(?:(?:sk-|[sr]k_test_|github_pat_|glpat-|hf_|whsec_|pypi-)(?=[\w-]*[A-Z\d])[\w-]{20,}|AIza[\w-]{35})"
    ),
    "Bearer Token": re.compile(r"(?<=\bBearer )(?=[\w.~+/-]*\d)[\w.~+/-]{16,}=*"),
}
# These detectors match the name of a setting too, or are replaced by a pattern above.
_EXCLUDED_TYPES = {"Private Key", "Azure Storage Account access key"}
_KEYWORD_VALUE = re.compile(
    rf"(?P<keyword>{'|'.join(keyword.DENYLIST)}|passphrase|(?:api|access|account) ?key)(?:_\w+)?[\"'`]?"
    r"(?:[ \t]*(?P<operator>:=|=>|[:=])"
    r"|(?: (?:for|of|on|to)(?: [\w.@-]+){1,4}?)? (?:is now|is|was|(?:set|changed) to):?)"
    r"[ \t]*(?:(?P<quote>[\"'`])(?P<quoted>[^\n]{1,200}?)(?P=quote)|(?P<bare>\S*[^\s.,;)]))",
    re.IGNORECASE,
)
# A word, a setting's name, a reference to a secret that is stored elsewhere, a quantity or a date.
_NOT_A_SECRET = re.compile(
    r"[A-Za-z]?[a-z]*(?:[-_./'’][a-z]+)*[!?:]?|[A-Z]+(?:_[A-Z]+)*"
    r"|[$<{\[/~*].*|\w+://.*|\d+-[a-z-]+|\d{4}-\d\d-\d\d|1Password"
)
_LONG_WORD = re.compile(r"(?<![\w+/=.-])[A-Za-z0-9+/_-]{32,}={0,2}")
_TOKEN_TAIL = re.compile(r"[\w-]*")


@dataclass(frozen=True)
class RedactionResult:
    text: str
    secret_types: list[str]
    """The type of each secret that was replaced, in order."""
    secrets: list[str] = field(repr=False)


def redact_secrets(text: str) -> RedactionResult:
    """Replace each secret in `text` by `PLACEHOLDER`."""
    parts, secret_types, secrets, offset = [], [], [], 0
    for start, end, secret_type in sorted(_find_secrets(text), key=lambda found: found[0]):
        if start >= offset:
            parts += [text[offset:start], PLACEHOLDER]
            secret_types.append(secret_type)
            secrets.append(text[start:end])
        offset = max(offset, end)
    return RedactionResult("".join([*parts, text[offset:]]), secret_types, secrets)


def _find_secrets(text: str) -> Iterator[tuple[int, int, str]]:
    for secret_type, pattern in _ADDITIONAL_PATTERNS.items():
        yield from ((*match.span(), secret_type) for match in pattern.finditer(text))
    for detector in _load_detectors():
        for pattern in detector.denylist:
            for match in pattern.finditer(text):
                # A group is the secret within a longer match, unless it is only a short prefix such as "ghp".
                has_secret_group = match.lastindex and match.start(match.lastindex) > match.start()
                start, end = match.span(match.lastindex if match.lastindex and has_secret_group else 0)
                if any(detector.analyze_string(match[0])) and not _is_reference(text[start:end]):
                    tail = _TOKEN_TAIL.match(text, end)  # keys have grown longer than some patterns expect
                    yield start, tail.end() if tail else end, str(detector.secret_type)
    for match in _KEYWORD_VALUE.finditer(text):
        group = "quoted" if match["quote"] else "bare"
        if _is_secret_value(match, match[group]):
            yield *match.span(group), "Password or Secret"
    entropy_detector = Base64HighEntropyString()
    for match in _LONG_WORD.finditer(text):
        is_random = entropy_detector.calculate_shannon_entropy(match[0]) > entropy_detector.entropy_limit
        if is_random and not re.search("[a-z]{4,}[-_/][A-Za-z]{4,}[-_/]", match[0]) and re.search(r"\d", match[0]):
            yield *match.span(), "High-Entropy String"


def _is_secret_value(match: re.Match[str], value: str) -> bool:
    if len(value) < _MIN_PASSWORD_CHARS or _is_reference(value):
        return False
    is_assignment = match["operator"] == "=" and " " not in match[0]
    is_password = "pass" in match["keyword"].lower()
    return not _NOT_A_SECRET.fullmatch(value) or (is_password and bool(match["quote"] or is_assignment))


def _is_reference(value: str) -> bool:
    return value == PLACEHOLDER or heuristic.is_templated_secret(value) or bool(re.fullmatch(r"\$[A-Z_]+", value))


@cache
def _load_detectors() -> list[RegexBasedDetector]:
    return [
        detector_class()
        for secret_type, detector_class in get_mapping_from_secret_type_to_class().items()
        if issubclass(detector_class, RegexBasedDetector) and secret_type not in _EXCLUDED_TYPES
    ]
