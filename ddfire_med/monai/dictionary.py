"""The dictionary forms."""

from collections.abc import Hashable, Mapping
from typing import Any, Literal, Self

import numpy as np
from monai.config.type_definitions import KeysCollection
from monai.transforms.transform import MapTransform, Randomizable

from ddfire_med.monai.augmentation import RandSimulateScan
from ddfire_med.monai.transforms import LoadScan, Reconstruct, Restore

Data = Mapping[Hashable, Any]


class _Each(MapTransform):
    def __call__(self, data: Data) -> dict[Hashable, Any]:
        return {**data, **{key: self._one(data, key) for key in self.key_iterator(data)}}

    def _one(self, data: Data, key: Hashable) -> Any:
        raise NotImplementedError


class LoadScand(_Each):
    """`LoadScan` for each key."""

    def __init__(self, keys: KeysCollection, allow_missing_keys: bool = False, **hints: Any) -> None:
        super().__init__(keys, allow_missing_keys)
        self.transform = LoadScan(**hints)

    def _one(self, data: Data, key: Hashable) -> Any:
        return self.transform(data[key])


class Reconstructd(_Each):
    """`Reconstruct` for each key. `KEY_masked`, from MONAI's mask transforms, takes the metadata of `KEY`."""

    def __init__(self, keys: KeysCollection, allow_missing_keys: bool = False, **options: Any) -> None:
        super().__init__(keys, allow_missing_keys)
        self.transform = Reconstruct(**options)

    def _one(self, data: Data, key: Hashable) -> Any:
        return self.transform(data[key], getattr(data.get(str(key).removesuffix("_masked")), "meta", None))


class Restored(_Each):
    """`Restore` for each key. `mask_key` holds what to inpaint."""

    def __init__(
        self,
        keys: KeysCollection,
        task: str,
        mask_key: Hashable | None = None,
        allow_missing_keys: bool = False,
        **options: Any,
    ) -> None:
        super().__init__(keys, allow_missing_keys)
        self.transform, self.mask_key = Restore(task, **options), mask_key

    def _one(self, data: Data, key: Hashable) -> Any:
        return self.transform(data[key], None if self.mask_key is None else data[self.mask_key])


class RandSimulateScand(_Each, Randomizable):
    """`RandSimulateScan`, with one draw for all keys."""

    def __init__(
        self,
        keys: KeysCollection,
        modality: Literal["mri", "ct"],
        allow_missing_keys: bool = False,
        **options: Any,
    ) -> None:
        super().__init__(keys, allow_missing_keys)
        self.transform = RandSimulateScan(modality, **options)

    def set_random_state(self, seed: int | None = None, state: np.random.RandomState | None = None) -> Self:
        self.transform.set_random_state(seed, state)
        return self

    def __call__(self, data: Data) -> dict[Hashable, Any]:
        self.transform.randomize()
        return super().__call__(data)

    def _one(self, data: Data, key: Hashable) -> Any:
        return self.transform(data[key], randomize=False)
