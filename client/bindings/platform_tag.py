"""Which systems can run a set of binaries, as a wheel's platform tag."""

import platform
import re
import subprocess
from collections.abc import Iterable
from pathlib import Path

# What a manylinux system has, of what the binaries may ask for.
SYSTEM_LIBRARY = re.compile(r"(ld-linux[\w-]*|lib(c|m|dl|rt|pthread|gcc_s|stdc\+\+))\.so\.\d+")

# manylinux_2_N promises glibc 2.N, and a libstdc++ and libgcc no older than those of any mainstream system with that
# glibc. These are the newest symbol versions that each N guarantees, as in auditwheel's policies.
GUARANTEES = {
    28: {"GLIBCXX": (3, 4, 24), "CXXABI": (1, 3, 11), "GCC": (7, 0, 0)},
    31: {"GLIBCXX": (3, 4, 28), "CXXABI": (1, 3, 12), "GCC": (7, 0, 0)},
    34: {"GLIBCXX": (3, 4, 29), "CXXABI": (1, 3, 13), "GCC": (7, 0, 0)},
    35: {"GLIBCXX": (3, 4, 30), "CXXABI": (1, 3, 13), "GCC": (12, 0, 0)},
    39: {"GLIBCXX": (3, 4, 33), "CXXABI": (1, 3, 15), "GCC": (14, 0, 0)},
}


def tag_for(libraries: Iterable[str], versions: Iterable[str]) -> str:
    """For binaries that need these libraries from the system, and symbol versions such as "GLIBC_2.34".

    Where no manylinux tag is true, it gives the tag of a wheel that is only for the machine that built it.
    """
    newest: dict[str, tuple[int, ...]] = {"GLIBC": (2, 0)}
    for version in versions:
        # Packed relocations came with glibc 2.36.
        if match := re.fullmatch(r"(GLIBC|GLIBCXX|CXXABI|GCC)_([\d.]+)", version.replace("ABI_DT_RELR", "2.36")):
            newest[match[1]] = max(newest.get(match[1], ()), tuple(map(int, match[2].split("."))))
    if all(SYSTEM_LIBRARY.fullmatch(name) for name in libraries):
        for minor, most in GUARANTEES.items():
            if all(newest.get(family, ()) <= limit for family, limit in most.items()):
                return f"manylinux_2_{max(minor, newest['GLIBC'][1])}_{platform.machine()}"
    return f"linux_{platform.machine()}"


def tag_of(binaries: list[Path]) -> str:
    """For binaries that are shipped together."""
    command = ["env", "LC_ALL=C", "readelf", "--wide", "--dynamic", "--version-info", *map(str, binaries)]
    report = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    needed = set(re.findall(r"\(NEEDED\).*\[(.*)\]", report)) - {path.name for path in binaries}
    return tag_for(needed, re.findall(r"Name: (\S+)", report))
