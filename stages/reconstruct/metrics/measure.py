"""Each metric's value for each redrawn picture."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import numpy as np
from PIL import Image
from safetensors.numpy import load, save

from stages.errors import CaiaError
from stages.parallel import progress, threaded
from stages.reconstruct.metrics.correlation import correlations, two_way
from stages.reconstruct.metrics.networks import weights_of
from stages.reconstruct.metrics.pixels import Compared, at_size, resized_bytes
from stages.reconstruct.metrics.protocols import METRICS, NETWORK_SIZES
from stages.reconstruct.prepare.repeats import look_at, repeats_among
from stages.workspace.checksums import keep, kept

MOST_PAIRS = 5000  # identification compares all with all, in memory
LARGEST_OWN_SIZE = 512
BATCH = 16

Pictures = Sequence[np.ndarray] | np.ndarray
Values = dict[str, np.ndarray]


def require_few_enough(pairs: int) -> None:
    if pairs > MOST_PAIRS:
        raise CaiaError(
            f"There are {pairs:,} pictures to score, and the limit is {MOST_PAIRS:,}. Score a part of them."
        )


class Judge:
    """Compares sets of reconstructions with one set of seen pictures, row by row."""

    def __init__(self, seen: Pictures, protocol: str, scratch: Path | None = None) -> None:
        """Features that are kept in `scratch` survive a kill."""
        require_few_enough(len(seen))
        self._seen, self._protocol, self._scratch = seen, protocol, scratch
        looks = look_at(seen)
        digests = [digest for digest, _ in looks]
        _, self._distinct, self._column = np.unique(digests, return_index=True, return_inverse=True)
        self.wrong = ~repeats_among(looks)  # a repeat of the right picture is no wrong answer
        smallest = np.array(min((picture.shape[:2] for picture in seen), key=lambda size: (np.prod(size), size)))
        self.own_size = np.ceil(smallest * min(1, LARGEST_OWN_SIZE / smallest.max())).astype(int).tolist()

    def _scored(self, metric: str, redrawn: np.ndarray, seen: np.ndarray) -> Values:
        r = correlations(redrawn, seen)[:, self._column]
        if METRICS[metric].kind == "distance":
            return {metric: 1 - r.diagonal()}
        found = {metric: two_way(r, self.wrong)} if self.wrong.any() else {}
        return found | ({"pixel_correlation": r.diagonal().copy()} if metric == "pixel_two_way" else {})

    def pixel_likeness(self, sets: Mapping[str, Pictures]) -> dict[str, Values]:
        def compare(row: int) -> list[tuple[float, float]]:
            seen = Compared(self._seen[row], self._protocol)
            others = (Compared(pictures[row], self._protocol) for pictures in sets.values())
            return [(seen.pixcorr(other), seen.ssim(other)) for other in others]

        values = np.empty((len(self._seen), len(sets), 2))
        with progress("PixCorr and SSIM", len(values), "picture") as bar:
            for row, found in enumerate(threaded(compare, range(len(values)))):
                values[row] = found
                bar.update()
        return {name: {"pixcorr": values[:, at, 0], "ssim": values[:, at, 1]} for at, name in enumerate(sets)}

    def pixel_identification(self, sets: Mapping[str, Pictures]) -> dict[str, Values]:
        height, width = self.own_size

        def flat(pictures: Pictures, rows: Sequence[int] | np.ndarray) -> np.ndarray:
            resized = threaded(lambda row: resized_bytes(pictures[row], height, width, Image.Resampling.BICUBIC), rows)
            return np.fromiter((each.ravel() for each in resized), (np.uint8, height * width * 3), len(rows))

        seen, rows = flat(self._seen, self._distinct), range(len(self._seen))
        return {name: self._scored("pixel_two_way", flat(pictures, rows), seen) for name, pictures in sets.items()}

    def _features(
        self, tower: Callable[[np.ndarray], Values], network: str, name: str, pictures: Sequence[np.ndarray]
    ) -> Values:
        size, found = NETWORK_SIZES[self._protocol][network], {}
        with progress(f"{network}, {name}", len(pictures), "picture") as bar:
            for start in range(0, len(pictures), BATCH):
                batch = pictures[start : start + BATCH]
                note = self._scratch and self._scratch / f"{network}-{name}-{start}.safetensors"
                if note and (earlier := kept(note)):
                    block = load(earlier)
                else:
                    block = tower(np.stack([at_size(each, size, self._protocol, for_network=True) for each in batch]))
                    if note:
                        keep(note, save(block))
                for metric, rows in block.items():
                    if not start:
                        found[metric] = np.empty((len(pictures), rows.shape[1]), np.float32)
                    found[metric][start : start + BATCH] = rows
                bar.update(len(batch))
        return found

    def by_network(self, sets: Mapping[str, Pictures], network: str, path: Path, device: str) -> dict[str, Values]:
        from stages.reconstruct.metrics.towers import Tower  # PixCorr and SSIM alone need no torch

        tower = Tower(network, weights_of(self._protocol)[network], path, device)
        seen = self._features(tower, network, "seen", [self._seen[row] for row in self._distinct])
        values: dict[str, Values] = {name: {} for name in sets}
        for name, pictures in sets.items():
            for metric, rows in self._features(tower, network, name, list(pictures)).items():
                values[name] |= self._scored(metric, rows, seen[metric])
        return values

    def measure(self, sets: Mapping[str, Pictures], networks: Mapping[str, Path], device: str) -> dict[str, Values]:
        """By set and metric. A metric that cannot be computed is left out."""
        parts = [self.by_network(sets, network, path, device) for network, path in networks.items()]
        parts += [self.pixel_likeness(sets), self.pixel_identification(sets)]
        return {name: {metric: each for part in parts for metric, each in part[name].items()} for name in sets}
