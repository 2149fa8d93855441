"""A team's progress. Cases are weighed by the size of their files, and those not solved do not count."""

from collections.abc import Callable, Sequence
from functools import cached_property

from tqdm.auto import tqdm

from ddfire_med.batch.team import Team


class Progress:
    """The bar appears with the first solve, so that a refusal stays one line."""

    def __init__(self, team: Team, sizes: Sequence[int], shown: bool) -> None:
        self._team, self._sizes, self._shown = team, sizes, shown and team.rank == 0

    def start(self, index: int, planes: int) -> Callable[[float], object]:
        """Returns what to tell of the planes that are done of this case."""
        bar, count = self._bar, self._team.count
        bar.total = sum(self._sizes) - count("skipped")
        bar.set_description(f"{count('ended')}/{len(self._sizes)} cases", refresh=False)
        bar.update(max(count("solved") - bar.n, 0))
        return lambda done: bar.update(min(done / planes * self._sizes[index], bar.total - bar.n))

    def end(self, index: int, solved: bool) -> bool:
        """Whether that was the team's last case."""
        self._team.count("solved" if solved else "skipped", self._sizes[index])
        return self._team.count("ended", 1) == len(self._sizes)

    def close(self) -> None:
        if "_bar" in vars(self):
            self._bar.close()

    @cached_property
    def _bar(self) -> tqdm:
        layout = "{l_bar}{bar}| [{elapsed}<{remaining}]"
        return tqdm(total=1, bar_format=layout, smoothing=0.05, leave=False, disable=not self._shown)
