"""Packs what `send` names, as `tierctl run --send` does."""

import os
import tarfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import IO, TypeAlias

from pathspec import GitIgnoreSpec

StrPath: TypeAlias = str | os.PathLike[str]

# Every file gets this time, so that the same contents have the same digest. It is late enough for a zip.
_TIME = 946684800


def pack(paths: Sequence[StrPath], into: IO[bytes]) -> None:
    """Writes a tar of each file, and of each folder's contents."""
    with tarfile.open(fileobj=into, mode="w") as tar:
        for given in map(Path, paths):
            if not given.is_dir():
                tar.add(given.resolve(strict=True), given.name, filter=_plain)
                continue
            for path in _walk(given, []):
                tar.add(path, path.relative_to(given), recursive=False, filter=_plain)


def _plain(info: tarfile.TarInfo) -> tarfile.TarInfo:
    info.mtime, info.uid, info.gid, info.uname, info.gname = _TIME, 0, 0, "", ""
    return info


def _walk(folder: Path, rules: list[tuple[Path, GitIgnoreSpec]]) -> Iterator[Path]:
    """Yields what is not ignored. The rules are nearest first."""
    for name in (".gitignore", ".tasktierignore"):
        if (folder / name).is_file():
            lines = (folder / name).read_text(encoding="utf-8-sig", errors="surrogateescape").splitlines()
            rules = [(folder, GitIgnoreSpec.from_lines(lines)), *rules]
    for path in sorted(folder.iterdir()):
        is_folder = path.is_dir() and not path.is_symlink()
        verdicts = (spec.check_file(f"{path.relative_to(root)}{'/' * is_folder}").include for root, spec in rules)
        if path.name != ".git" and not next((ignored for ignored in verdicts if ignored is not None), False):
            yield path
            if is_folder:
                yield from _walk(path, rules)
