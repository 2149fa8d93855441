"""Turns a command's inputs into cases with names of their own."""

import hashlib
import json
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields, replace
from difflib import get_close_matches
from itertools import chain
from pathlib import Path
from typing import Any

from ddfire_med.batch import finding
from ddfire_med.batch.finding import Found
from ddfire_med.case import Case
from ddfire_med.errors import InputError, naming, reading
from ddfire_med.io.hints import FILES, Hints
from ddfire_med.io.images.restoration import Restoration

_LONGEST_NAME = 200  # bytes
_NUMBERS = ("noise", "photons", "factor", "through_plane", "blur", "centre", "image_size")


@dataclass(frozen=True, eq=False)
class Entry:
    case: Case
    named: bool
    """Whether the user named this very case. If so, passing it over is a failure."""


def gather(inputs: Sequence[Path], out: Path, how: Hints | Restoration, study: Path | None) -> list[Entry]:
    """`inputs` are files, folders, or data lists."""
    search = finding.images if isinstance(how, Restoration) else finding.raw_data
    found: dict[Any, tuple[Found, Entry]] = {}
    for given in inputs:
        for root, keys in _data_list(given) if given.suffix.lower() == ".json" else [(given, {})]:
            with naming(given), reading():
                own = _with_keys(how, keys)
                members = list(search(root, out))
            for each in members:
                case = Case(each.source, own, "", keys.get("study", study))
                identity = (tuple(path.resolve() for path in case.inputs), each.words[-1], repr(own))
                found.setdefault(identity, (each, Entry(case, len(members) == 1)))
    if study and len(found) > 1:
        raise InputError("--study would file several inputs under one patient; use a data list")
    names = _names([each for each, _ in found.values()])
    pairs = zip(found.values(), names, strict=True)
    return [replace(entry, case=replace(entry.case, name=name)) for (_, entry), name in pairs]


def _data_list(path: Path) -> Iterator[tuple[Path, dict[str, Any]]]:
    """MONAI's form: a list, or sections that are lists, of paths or of mappings with `image` or `scan`."""
    with naming(path), reading():
        content = json.loads(path.read_bytes())
        sections = content.values() if isinstance(content, dict) else [content]
        items = [item for section in sections if isinstance(section, list) for item in section]
        if not items:
            raise InputError("a data list must hold a list of cases, or sections that do")
        for number, item in enumerate(items, 1):
            keys = item if isinstance(item, dict) else {"image": item}
            sources = keys.get("scan", keys.get("image"))
            sources = sources if isinstance(sources, list) else [sources]
            if not all(isinstance(source, str) and source for source in sources):
                raise InputError(f"its case {number} has no path under 'image' or 'scan'")
            files = {
                key: path.parent / keys[key] for key in (*FILES, "study") if isinstance(keys.get(key), str)
            }
            yield from ((path.parent / source, keys | files) for source in sources)


def _with_keys(how: Hints | Restoration, keys: dict[str, Any]) -> Hints | Restoration:
    """Keys of other programs are ignored, but not one that looks like a slip for one of ours."""
    names, given = [field.name for field in fields(how)], {}
    for key, value in keys.items():
        if (name := key.strip().lower().replace("-", "_")) in names:
            given[name] = json.loads(value.lower()) if name in _NUMBERS and isinstance(value, str) else value
        elif (close := get_close_matches(name, names, 1, 0.8)) and name != f"{close[0]}s":
            raise InputError(f"it has the key {key!r}; is that {close[0]!r}?")
    if isinstance(given.get("modality"), str):
        given["modality"] = given["modality"].lower()
    return replace(how, **given)


def _names(found: Sequence[Found]) -> list[str]:
    """Namesakes gain the folders above them, one at a time, and failing that their suffix or a number."""
    words, above = [list(each.words) for each in found], [list(each.above) for each in found]

    def namesakes() -> list[list[int]]:
        groups = defaultdict(list)
        for index, each in enumerate(words):
            groups[_joined(each).casefold()].append(index)
        return [group for group in groups.values() if len(group) > 1]

    while apart := [group for group in namesakes() if any(above[i] != above[group[0]] for i in group)]:
        for index in chain(*apart):
            words[index][:0], above[index] = above[index][-1:], above[index][:-1]
    for index in chain(*namesakes()):
        words[index] += filter(None, [found[index].suffix[1:]])
    while groups := namesakes():
        for group in groups:
            for number, index in enumerate(group, 1):
                words[index].append(str(number))
    return list(map(_joined, words))


def _joined(words: Sequence[str]) -> str:
    name = re.sub(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]", "_", "_".join(words)) or "_"
    if len(whole := name.encode()) <= _LONGEST_NAME:
        return name
    return f"{whole[: _LONGEST_NAME - 20].decode(errors='ignore')}_{hashlib.sha256(whole).hexdigest()[:12]}"
