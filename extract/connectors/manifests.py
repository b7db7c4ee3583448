"""Facts from CODEOWNERS and dependency manifests."""

import json
import re
import tomllib
from collections.abc import Callable, Iterator
from pathlib import PurePosixPath

from graph.errors import InvalidInputError
from graph.model.extraction import EntityMention, ExtractedFact, Span

MANIFEST_CONFIDENCE = 0.95
MAX_MANIFEST_FACTS = 2_000
MAX_MANIFEST_LENGTH = 300_000
_REQUIREMENT_PATTERN = re.compile(r"\s*([A-Za-z0-9][\w.-]*)\s*(?:$|[\[(<>=!~;@#\\])")

type _Dependencies = tuple[str | None, list[str]]
"""The name of the package, if the manifest states it, and the names of its direct runtime dependencies."""


def is_manifest(path: str) -> bool:
    filename = path.rpartition("/")[2]
    return filename == "CODEOWNERS" or filename in _DEPENDENCY_READERS


def read_manifest_facts(repository_name: str, path: str, text: str) -> list[ExtractedFact]:
    """Return the facts that the manifest at `path` states, each with its line of `text` as the quote."""
    file = PurePosixPath(path)
    if len(text) > MAX_MANIFEST_LENGTH:
        raise InvalidInputError(f"{file.name} has {len(text):,} characters; the limit is {MAX_MANIFEST_LENGTH:,}.")
    if file.name == "CODEOWNERS":
        return list(_iter_owner_facts(repository_name, text))[:MAX_MANIFEST_FACTS]
    try:
        package_name, dependency_names = _DEPENDENCY_READERS[file.name](text)
    except (ValueError, TypeError, AttributeError, RecursionError) as error:
        raise InvalidInputError(f"{file.name} is malformed: {str(error)[:200]}.") from None
    subject = EntityMention(str(package_name or repository_name / file.parent), "software")
    facts = []
    for name in list(dict.fromkeys(dependency_names))[:MAX_MANIFEST_FACTS]:
        # The first expression prefers a declaration to a mention in a description or script.
        escaped = re.escape(name)
        match = re.search(rf"""(?m)(?:^[ \t]*|["'])({escaped})(?:["']\s*:|\s*[<>=~!\[;]| v\d|$)""", text) or re.search(
            rf"(?<![\w-])({escaped})(?![\w-])", text
        )
        if match:
            dependency = EntityMention(name, "software", match.span(1))
            facts.append(_make_fact(subject, "depends_on", dependency, _get_line_span(text, match.start(1))))
    return facts


def _iter_owner_facts(repository_name: str, text: str) -> Iterator[ExtractedFact]:
    """Yield `responsible_for` for a pattern's first owner and, as it allows only one, `maintains` for the others."""
    rules = {match[1]: match for match in re.finditer(r"(?m)^[ \t]*([^\s#\[^](?:\\ |\S)*)([^#\n]*)", text)}
    for pattern, rule in rules.items():  # the last rule for a pattern takes precedence
        area = pattern.replace("\\ ", " ").removesuffix("**").removesuffix("*").strip("/")
        component = EntityMention(f"{repository_name}/{area}" if area else repository_name, "software")
        for index, owner in enumerate(re.finditer(r"(?<!\S)[^\s@]*@\S+", rule[2])):
            span = rule.start(2) + owner.start(), rule.start(2) + owner.end()
            subject = EntityMention(owner[0], "team" if "/" in owner[0] else "person", span)
            yield _make_fact(subject, "maintains" if index else "responsible_for", component, rule.span())


def _make_fact(subject: EntityMention, predicate: str, object: EntityMention, line_span: Span) -> ExtractedFact:
    return ExtractedFact("add", subject, predicate, object, line_span, MANIFEST_CONFIDENCE)


def _get_line_span(text: str, offset: int) -> Span:
    end = text.find("\n", offset)
    return text.rfind("\n", 0, offset) + 1, len(text) if end < 0 else end


def _parse_requirements(lines: list[str]) -> list[str]:
    return [match[1] for match in map(_REQUIREMENT_PATTERN.match, lines) if match]


def _read_pyproject(text: str) -> _Dependencies:
    document = tomllib.loads(text)
    project, poetry = document.get("project", {}), document.get("tool", {}).get("poetry", {})
    names = _parse_requirements([*project.get("dependencies", ()), *poetry.get("dependencies", ())])
    return project.get("name") or poetry.get("name"), [name for name in names if name != "python"]


def _read_package_json(text: str) -> _Dependencies:
    document = json.loads(text)
    return document.get("name"), list(document.get("dependencies", {}).keys())


def _read_cargo_toml(text: str) -> _Dependencies:
    document = tomllib.loads(text)
    return document.get("package", {}).get("name"), list(document.get("dependencies", {}).keys())


def _read_go_mod(text: str) -> _Dependencies:
    module = re.search(r"(?m)^module[ \t]+(\S+)", text)
    directives = "\n".join(re.findall(r"(?m)^require[ \t]*(\([^)]*|.*)", text))
    return module[1] if module else None, re.findall(r"(?m)^[ \t]*([^\s/]\S*) v\d(?!.*// indirect)", directives)


_DEPENDENCY_READERS: dict[str, Callable[[str], _Dependencies]] = {
    "pyproject.toml": _read_pyproject,
    "requirements.txt": lambda text: (None, _parse_requirements(text.splitlines())),
    "package.json": _read_package_json,
    "Cargo.toml": _read_cargo_toml,
    "go.mod": _read_go_mod,
}
