"""Finds the daemon to call, as tierctl does."""

import fcntl
import json
import os
import stat
import sys
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

from ._errors import Error


def find(url: str | Sequence[str] | None, token: str | None, token_file: str | None) -> tuple[list[str], str]:
    """Returns the replicas' URLs and the token. A local tree's token goes only to that tree."""
    if not token and not token_file:
        token, token_file = os.environ.get("TASKTIER_TOKEN", "").strip(), os.environ.get("TASKTIER_TOKEN_FILE")
    if not token and token_file:
        lines = (line.strip() for line in Path(token_file).read_text(encoding="utf-8-sig").splitlines())
        token = next((line for line in lines if line and not line.startswith("#")), "")
    given = url or os.environ.get("TASKTIER_URL") or _newest_tree()
    urls = given.replace(",", " ").split() if isinstance(given, str) else list(given)
    urls = [url.rstrip("/").removesuffix("/v1") for url in urls]
    if not urls or not all(url.startswith(("http://", "https://")) and not set(url) & set("@?#") for url in urls):
        raise Error("url: each must be like http://127.0.0.1:7700, with no user or password")
    return urls, token or next((token for url, token in _local_trees() if [url] == urls), "")


def _newest_tree() -> str:
    """Waits for a tree that is starting or ending, since a script may get here just after `tierctl dev &`."""
    began = time.monotonic()
    while True:
        trees = list(_local_trees())
        if trees and trees[0][0]:
            return trees[0][0]
        if time.monotonic() - began > (60 if trees else 2):
            raise Error("there is no daemon to call: give a url or set TASKTIER_URL, or start a local tree with 'tierctl dev'")
        time.sleep(0.05)


def _local_trees() -> Iterator[tuple[str, str]]:
    """Yields the URL and token of each `tierctl dev` of this user, newest first. A live one keeps its notice locked."""
    cache = "~/Library/Caches" if sys.platform == "darwin" else os.environ.get("XDG_CACHE_HOME") or "~/.cache"
    folders = [
        Path(os.path.expanduser(cache), "tasktier/dev"),
        Path(os.environ.get("TMPDIR") or "/tmp", f"tasktier-{os.getuid()}"),
    ]
    for path in sorted((path for folder in filter(_is_private, folders) for path in folder.glob("*.json")), reverse=True):
        try:
            with path.open() as file:
                lines = file.read().splitlines()
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            if lines and (notice := json.loads(lines[-1]))["version"] == 1:
                yield notice["url"], notice["token"]
        except FileNotFoundError:
            continue


def _is_private(folder: Path) -> bool:
    try:
        info = folder.lstat()
    except OSError:
        return False
    return info.st_mode == stat.S_IFDIR | 0o700 and info.st_uid == os.getuid()
