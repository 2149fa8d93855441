"""The ISMRMRD XML header, which fastMRI files carry too. Patient details in it are never read."""

from xml.etree import ElementTree

import numpy as np

from ddfire_med.errors import InputError
from ddfire_med.io.mri.space import Space


class Header:
    """Refuses, by name, the kinds of scan that would give a plausible but wrong image."""

    def __init__(self, text: bytes | str) -> None:
        try:
            self._root = ElementTree.fromstring(text)
        except (ElementTree.ParseError, TypeError, LookupError) as error:
            raise InputError(f"its ISMRMRD header is not valid XML: {error}") from error
        self.trajectory = self.text("encoding/trajectory").lower() or "cartesian"
        if "epi" in (self.trajectory, self.text("encoding/trajectoryDescription/identifier").lower()[-3:]):
            raise InputError("EPI is not supported: it needs ghost and ramp-sampling corrections")
        factors = [self.text("encoding/parallelImaging/multiband/multiband_factor")]
        for parameter in self._root.iterfind("{*}userParameters/{*}userParameterLong"):
            if parameter.findtext("{*}name", "").lower() in ("multibandfactor", "multiband_factor"):
                factors.append(parameter.findtext("{*}value", ""))
        if any(float(factor or 1) > 1 for factor in factors):
            raise InputError("simultaneous multi-slice is not supported")

    def text(self, path: str) -> str:
        """The first match, in any namespace, or ''."""
        return self._root.findtext("/".join(f"{{*}}{step}" for step in path.split("/")), "").strip()

    def numbers(self, space: str, quantity: str, encoding: int = 0) -> np.ndarray:
        """x, y and z of `matrixSize` or `fieldOfView_mm`. What is missing is NaN."""
        path = f"encoding[{encoding + 1}]/{space}/{quantity}" if encoding else f"encoding/{space}/{quantity}"
        return np.array([self.text(f"{path}/{axis}") or "nan" for axis in "xyz"], float)

    def space(self) -> Space:
        quantities = ("matrixSize", "fieldOfView_mm")
        return Space.between(
            *(self.numbers(s, q) for s in ("encodedSpace", "reconSpace") for q in quantities)
        )

    def centre(self, step: int) -> int:
        """The counter of the centre of k-space, for encoding step 1 or 2."""
        stated = int(self.text(f"encoding/encodingLimits/kspace_encoding_step_{step}/center") or 0)
        return stated or int(self.numbers("encodedSpace", "matrixSize")[step]) // 2
