"""Where a result goes: never over an input or someone else's file, and never half written."""

import json
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from ddfire_med.digest import digest
from ddfire_med.io.atomic import atomic, drafts_for, files_of, refuse_to_replace
from ddfire_med.io.formats import SUFFIXES

Writer = Callable[[Path], None]


def result_name(source: Path) -> str:
    return source.resolve().name if source.is_dir() else Path(re.sub(r"(?i)\.gz$", "", source.name)).stem


def preview_of(folder: Path, name: str) -> Path:
    return folder / ".previews" / f"{name}.jpg"


@dataclass(frozen=True, eq=False)
class Destination:
    """The files for one case. A rerun replaces what an earlier run on the same input wrote."""

    folder: Path
    name: str
    format: str
    origin: str | None
    """Identifies the input. Folder names often identify a patient, so it is a hash of the path."""

    def image(self, part: str = "") -> Path:
        return self.folder / f"{self.name}{part}{SUFFIXES[self.format]}"

    @property
    def record(self) -> Path:
        return self.folder / f"{self.name}.json"

    def claim(self, parts: Sequence[str], inputs: Sequence[Path], overwrite: bool) -> None:
        """Finds what would stop the writing, before the work."""
        ours = self._earlier.get("output", {}).get("written", [])
        refuse_to_replace([*map(self.image, parts), self.record], inputs, overwrite, ours)
        self.folder.mkdir(parents=True, exist_ok=True)
        drafts_for(self.record).cleanup()

    def finished(self, fingerprint: str) -> dict[str, Any] | None:
        """The record of a run with this fingerprint, if its images are still as it wrote them."""
        output = self._earlier.get("output", {})
        if output.get("fingerprint") != fingerprint:
            return None
        paths = {self.folder / name: sha for name, sha in output["sha256"].items()}
        intact = all(path.exists() and digest(files_of(path)) == sha for path, sha in paths.items())
        return self._earlier if intact else None

    def write(
        self,
        writers: Mapping[str, Writer],
        record: dict[str, Any],
        fingerprint: str | None,
        preview: Writer | None,
    ) -> None:
        """The record lands first. It claims the names, and its hashes show whether the images followed."""
        paths = [self.image(part) for part in writers]
        earlier = self._earlier.get("output", {}).get("written", [])
        pictures = [preview_of(self.folder, self.name)] if preview else []
        with atomic(self.record, *pictures, *paths) as (text, *drafts):
            if preview:
                preview(drafts.pop(0))
            for write, draft in zip(writers.values(), drafts, strict=True):
                write(draft)
            output = {
                "image": paths[0].name,
                "written": sorted({*earlier, self.record.name, *(path.name for path in paths)}),
                "input_path_sha256": self.origin,
                "fingerprint": fingerprint,
                "sha256": {draft.name: digest(files_of(draft)) for draft in drafts},
            }
            text.write_text(json.dumps(record | {"output": output}, indent=2, default=str) + "\n", "utf-8")

    @cached_property
    def _earlier(self) -> dict[str, Any]:
        record = read_record(self.record)
        return (
            record if self.origin and record and record["output"]["input_path_sha256"] == self.origin else {}
        )


def read_record(path: Path) -> dict[str, Any]:
    """Empty unless the file is one of our records."""
    try:
        record = json.loads(path.read_bytes())
        return record if record["output"].keys() >= {"written", "input_path_sha256"} else {}
    except (OSError, ValueError, LookupError, TypeError, AttributeError):
        return {}
