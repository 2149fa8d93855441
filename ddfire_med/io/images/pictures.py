"""PNG, JPEG and TIFF, as volumes whose slices are their one or three channels, upright, in stored units."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from io import BytesIO
from pathlib import Path
from typing import Any

import imagecodecs
import numpy as np
import tifffile
from PIL import ExifTags, Image, JpegImagePlugin, PngImagePlugin

from ddfire_med.errors import InputError
from ddfire_med.io.limits import check_picture
from ddfire_med.io.volume import Volume

SUFFIXES = (".png", ".jpg", ".jpeg", ".tif", ".tiff")
_SIGNATURES = {b"\x89PNG": "png", b"\xff\xd8\xff": "jpeg"}
_SIGNATURES |= dict.fromkeys((b"II*\0", b"MM\0*", b"II+\0", b"MM\0+"), "tiff")
_PNG_COLOUR = (b"iCCP", b"sRGB", b"gAMA", b"cHRM", b"cICP")
_PNG_HEADER = 33  # bytes, up to the end of IHDR


@dataclass(frozen=True, eq=False)
class Look:
    """What a result takes over from its picture. EXIF, with its places and names, is not among it."""

    format: str
    dtype: np.dtype[Any]
    alpha: np.ndarray | None = None
    profile: bytes | None = None
    own: dict[str, Any] = field(default_factory=dict)
    """What only the same format can take."""


def picture_format(path: Path) -> str | None:
    """By content. A DICOM file may start as a TIFF file does."""
    if not path.is_file():
        return None
    with path.open("rb") as file:
        start = file.read(132)
    found = (format for signature, format in _SIGNATURES.items() if start.startswith(signature))
    return None if start[128:] == b"DICM" else next(found, None)


def read_picture(path: Path) -> Volume:
    if (format := picture_format(path)) is None:
        raise InputError("it is no PNG, JPEG or TIFF picture")
    pixels, orientation, profile, own = {"png": _png, "jpeg": _jpeg, "tiff": _tiff}[format](path)
    planes = np.moveaxis(np.atleast_3d(pixels), -1, 0)
    if orientation in range(2, 9):
        planes = np.flip(planes.mT if orientation > 4 else planes, [(), 2, (1, 2), 1][(orientation - 1) % 4])
    colours = 1 if len(planes) < 3 else 3
    if len(planes) > colours + 1 or planes.dtype.kind not in "uif" or not np.isfinite(planes).all():
        raise InputError("a picture must be grey or RGB, with at most an alpha channel, and finite values")
    look = Look(format, planes.dtype, planes[-1].copy() if len(planes) > colours else None, profile, own)
    return Volume(np.ascontiguousarray(planes[:colours], np.float32), "as stored", header=look)


def require_fit(look: object, format: str) -> None:
    if not isinstance(look, Look):
        raise InputError(f"only a picture can be written as {format}")
    allowed = {"jpeg": ["uint8"] * (look.alpha is None), "png": ["uint8", "uint16"]}
    if look.dtype.name not in allowed.get(format, [look.dtype.name]):
        raise InputError(f"{format} cannot hold its depth or its alpha channel; use --format tiff")


def write_picture(volume: Volume, path: Path, format: str) -> None:
    look: Look = volume.header
    planes, own = list(volume.image), look.own if format == look.format else {}
    if look.alpha is not None:
        alpha = Image.fromarray(look.alpha.astype(np.float32))
        planes.append(np.asarray(alpha.resize(planes[0].shape[::-1], Image.Resampling.BILINEAR)))
    pixels = np.stack([_stored(plane, look.dtype) for plane in planes], axis=-1)
    pixels = pixels[..., 0] if len(planes) == 1 else pixels
    if format == "jpeg":
        Image.fromarray(pixels).save(path, "JPEG", quality=95, subsampling=0, icc_profile=look.profile)
    elif format == "tiff":
        layout: dict[str, Any] = {"photometric": "rgb" if len(planes) > 2 else "minisblack"}
        layout |= {} if look.alpha is None else {"extrasamples": ["unassalpha"]}
        tifffile.imwrite(
            path, pixels, iccprofile=look.profile, compression="zlib", metadata=None, **layout | own
        )
    else:
        encoded = bytes(imagecodecs.png_encode(pixels, level=3))
        with path.open("wb") as file:
            file.write(encoded[:_PNG_HEADER])
            profile = [(b"iCCP", b"ICC\0\0" + imagecodecs.zlib_encode(look.profile))] if look.profile else []
            for name, content in own.get("chunks", profile):
                PngImagePlugin.putchunk(file, name, content)
            file.write(encoded[_PNG_HEADER:])


def shown(values: np.ndarray, window: Sequence[float]) -> Image.Image:
    """(rows, columns) or (1 or 3, rows, columns), from black to white over the window."""
    levels = np.interp(values, window, (0, 255)).round().astype(np.uint8)
    return Image.fromarray(np.dstack(list(np.broadcast_to(levels, (3, *levels.shape[-2:])))))


def _stored(plane: np.ndarray, dtype: np.dtype[Any]) -> np.ndarray:
    if dtype.kind != "f":
        plane = np.rint(plane, dtype=float).clip(np.iinfo(dtype).min, np.iinfo(dtype).max)
    return plane.astype(dtype)


_Decoded = tuple[np.ndarray, Any, bytes | None, dict[str, Any]]


def _png(path: Path) -> _Decoded:
    """Pillow would cut 16-bit colour to 8 bits, so it reads only what describes the pixels."""
    content = path.read_bytes()
    header = PngImagePlugin.PngImageFile(BytesIO(content))
    check_picture(*header.size)
    stream = BytesIO(content[8:])
    reader, chunks = PngImagePlugin.ChunkStream(stream), []
    while (chunk := reader.read())[0] != b"IDAT":
        chunks.append((chunk[0], stream.read(chunk[2] + 4)[:-4]))
    own = {"chunks": [chunk for chunk in chunks if chunk[0] in _PNG_COLOUR]}
    return imagecodecs.png_decode(content), _orientation(header), header.info.get("icc_profile"), own


def _jpeg(path: Path) -> _Decoded:
    with JpegImagePlugin.JpegImageFile(path) as file:
        check_picture(*file.size)
        if file.mode == "CMYK":
            raise InputError("it is in CMYK; convert it to RGB")
        return np.asarray(file), _orientation(file), file.info.get("icc_profile"), {}


def _tiff(path: Path) -> _Decoded:
    with tifffile.TiffFile(path) as file:
        page = file.pages.first
        if (pages := sum(not each.aspage().is_reduced for each in file.pages)) > 1 or page.imagedepth > 1:
            raise InputError(f"it is a stack of {max(pages, page.imagedepth)} images, not one picture")
        check_picture(page.imagewidth, page.imagelength)
        kind = tifffile.PHOTOMETRIC(page.photometric).name.lower()
        kind = "rgb" if kind == "ycbcr" and page.compression == tifffile.COMPRESSION.JPEG else kind
        if kind not in ("minisblack", "miniswhite", "rgb", "palette") or page.samplesperpixel > 4:
            raise InputError(f"its colours are {kind}, in {page.samplesperpixel} channels; convert it to RGB")
        pixels = np.moveaxis(page.asarray(), 0, -1) if page.axes == "SYX" else page.asarray()
        own: dict[str, Any] = {"extrasamples": page.extrasamples} if page.extrasamples else {}
        if page.colormap is not None and kind == "palette":
            pixels = (page.colormap.T >> 8).astype(np.uint8)[pixels.astype(int)]
        elif pixels.dtype == bool:
            pixels = np.uint8(255) * (pixels ^ (kind == "miniswhite"))
        elif kind == "miniswhite":
            pixels = -pixels if pixels.dtype.kind == "f" else ~pixels
        return pixels, page.tags.valueof("Orientation"), page.iccprofile, own


def _orientation(image: Image.Image) -> Any:
    return image.getexif().get(ExifTags.Base.Orientation)
