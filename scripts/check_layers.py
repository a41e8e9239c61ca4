"""Fails if a source file includes something that its folder may not.

The rules are the table under "Folders" in docs/internals/architecture.md. A row names what its folder builds on, which
must stand above it. The folder may include those, and whatever they may include.
"""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

PAGE = "docs/internals/architecture.md"
SOURCE_FOLDERS = ("engine", "server", "client")
SOURCE_SUFFIXES = {".c", ".cc", ".cu", ".cuh", ".h"}

# The headers that are not included by their path in the repository, and the name under which the table knows them.
OUTSIDE = {
    "gRPC": r"grpc(pp)?/.*|.*\.grpc\.pb\.h",
    "protobuf": r"google/protobuf/.*|.*\.pb\.h",
    "CLI11": r"CLI/.*",
    "client/sdk": r"rxhash/(client|job)\.h",
    "engine/library": r"rxhash\.h|rxhash/crypto\.h",
}


def read_rules(page: str) -> dict[str, set[str]]:
    """Gives all that each folder of the table may include."""
    allowed = {name: {name} for name in OUTSIDE if "/" not in name}
    for folder, bases in re.findall(r"^\| `((?:engine|server|client)[\w/.]*)` \|.*\|(.*)\|$", page, re.MULTILINE):
        reached = {folder}
        for base in re.findall(r"[\w/.]+", bases):
            if base not in allowed:
                sys.exit(f"{PAGE}: {folder} builds on {base}, which does not stand above it")
            reached |= allowed[base]
        allowed[folder] = reached
    return allowed


def row_of(path: str, rules: dict[str, set[str]]) -> str | None:
    """The table's name for a header or source file. None for a library that any folder may use."""
    if not path.startswith(tuple(f"{folder}/" for folder in SOURCE_FOLDERS)):
        return next((name for name, pattern in OUTSIDE.items() if re.fullmatch(pattern, path)), None)
    file = Path(path)
    # Only a folder of the second level or deeper speaks for its subfolders.
    places = [file, file.parent, *(parent for parent in file.parents if len(parent.parts) > 1)]
    return next((str(place) for place in places if str(place) in rules), str(file.parent))


def find_faults(root: Path) -> Iterator[str]:
    rules = read_rules((root / PAGE).read_text())
    files = (file for folder in SOURCE_FOLDERS for file in sorted((root / folder).rglob("*")))
    for file in files:
        if file.suffix not in SOURCE_SUFFIXES or "node_modules" in file.parts:
            continue
        path = str(file.relative_to(root))
        folder = row_of(path, rules)
        if folder not in rules:
            yield f"{path}: {PAGE} has no row for {folder}"
            continue
        for header in re.findall(r'^#include [<"](.+)[>"]', file.read_text(), re.MULTILINE):
            included = row_of(header, rules)
            if included is not None and included not in rules[folder]:
                yield f"{path}: {folder} may not include {header}, by the table in {PAGE}"


if __name__ == "__main__":
    sys.exit("\n".join(find_faults(Path(sys.argv[1]))) or 0)
