"""Where a result goes: never over an input or someone else's file, and never half written."""

import hashlib
import json
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from ddfire_med.errors import InputError
from ddfire_med.io.volume import FORMATS, Volume


@contextmanager
def atomic(*paths: Path) -> Iterator[list[Path]]:
    """Yields drafts to write. They replace `paths`, which share a folder, only once all are complete."""
    with TemporaryDirectory(prefix=".ddfire-", dir=paths[0].parent) as folder:
        drafts = [Path(folder, path.name) for path in paths]
        yield drafts
        for draft in drafts:
            with draft.open("rb+") as file:
                os.fsync(file.fileno())
        for draft, path in zip(drafts, paths, strict=True):
            draft.replace(path)


def refuse_to_replace(
    paths: Sequence[Path], source: Path | None, overwrite: bool, ours: Sequence[str] = ()
) -> None:
    """Raises if writing `paths` would replace the input or, without `overwrite`, a file not in `ours`."""
    for path in filter(Path.exists, paths):
        if source and source.exists() and path.samefile(source):
            raise InputError("its result would replace the input itself; choose another --out")
        if path.name not in ours and not overwrite:
            raise InputError(f"{path} is in the way; --overwrite replaces it")


def result_name(source: Path) -> str:
    return source.resolve().name if source.is_dir() else Path(source.name.removesuffix(".gz")).stem


class Destination:
    """The image and the record for one input. Making it finds what would stop the writing, before the work.

    A rerun replaces what an earlier run on the same input file wrote. Anything else needs `overwrite`.
    """

    def __init__(self, folder: Path, source: Path | None, format: str, overwrite: bool) -> None:
        if format not in FORMATS:
            raise InputError(f"format must be one of {', '.join(FORMATS)}, not {format!r}")
        suffix, self._write_image = FORMATS[format]
        name = result_name(source) if source else "reconstruction"
        self.image, self.record = folder / f"{name}{suffix}", folder / f"{name}.json"
        # Folder names often identify a patient, so the record keeps only their hash.
        self._origin = source and hashlib.sha256(bytes(source.resolve())).hexdigest()
        self._ours = self._earlier_files()

        refuse_to_replace([self.image, self.record], source, overwrite, self._ours)
        folder.mkdir(parents=True, exist_ok=True)
        TemporaryDirectory(prefix=".ddfire-", dir=folder).cleanup()

    def write(self, volume: Volume, record: dict[str, Any]) -> None:
        written = sorted({*self._ours, self.image.name, self.record.name})
        output = {"image": self.image.name, "written": written, "input_path_sha256": self._origin}
        with atomic(self.image, self.record) as (image, text):
            self._write_image(volume, image)
            text.write_text(json.dumps(record | {"output": output}, indent=2, default=str) + "\n", "utf-8")

    def _earlier_files(self) -> list[str]:
        try:
            output = json.loads(self.record.read_bytes())["output"]
            return (
                list(output["written"])
                if self._origin and output["input_path_sha256"] == self._origin
                else []
            )
        except (OSError, ValueError, LookupError, TypeError):
            return []
