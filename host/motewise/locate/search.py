"""The default method: finds the likeliest number of sources in each row of a batch, and their positions, in dB."""

from collections.abc import Iterator, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass

import numpy as np

from motewise.locate.field import Field
from motewise.locate.refine import Fits, refine
from motewise.locate.sampler import CHAINS, SAMPLES, Cells, sample_row
from motewise.locate.summary import smooth_weights, summarise

_COARSE_SIDE = 43
_ROUGH_SIDE, _ROUGH_CHAINS = 16, 2
_MIN_ROUGH_ROWS = 64  # fewer say too little of how rare a second source is
_SURE_BELIEF = 0.995  # in one source, on the rough grid: it may be out by 5 nats before the count changes
_TASK_ROWS = 8
_PRECISE_DB = 2.5  # with less scatter than this, the coarse grid hides sources and Laplace's rule holds
_MAX_STEP = 0.1  # of the area's edge; rows further apart in time are unrelated
_EXTRA_COST = 0.5  # nats for each source past the second, which would otherwise fit the model's own errors
_MIN_OCCAM = 2.0  # nats
_SCALES = 2.0 ** np.arange(-3, 3.1, 0.5)
_CHAIN_ENDS = slice(SAMPLES // 6 - 1, None, SAMPLES // 6)


@dataclass
class Batch:
    signal_db: np.ndarray  # (rows, sensors), as from Field.signals
    censored: np.ndarray
    max_sources: np.ndarray  # sources that each row's sensors can tell apart
    times_s: np.ndarray | None = None


class Search:
    def __init__(self, field: Field, power_sigma_db: float, pool: Executor) -> None:
        self.field, self.power_sigma_db, self.pool = field, power_sigma_db, pool
        grid = field.grid
        self.origin = np.array([grid.x_m, grid.y_m, 0])  # map coordinates are too large for float32
        self.edge_m = grid.cell_m * max(grid.rows, grid.columns)
        side = np.sqrt(grid.rows * grid.columns)
        self.stride = max(round(side / _COARSE_SIDE), 1)
        self._fine, self._coarse = self._cells(1)[0], self._cells(self.stride)
        self._rough = self._cells(max(round(side / _ROUGH_SIDE), 1))
        scatter_db = np.median(field.scatter_db[field.calibrated])
        self.precise = scatter_db < _PRECISE_DB
        # Two equal powers add 3 dB.
        self.knee_db = np.hypot(3.0, 0.5 * scatter_db)  # the louder of two scattered levels is above either's mean

    def _cells(self, stride: int) -> tuple[Cells, np.ndarray]:
        """Cells of `stride` by `stride` of the grid's, and the one that holds each of those.

        What a level varies by within a cell adds to its variance.
        """
        field, grid = self.field, self.field.grid
        up, across = (np.gradient(field.map_db.reshape(-1, grid.rows, grid.columns), axis=axis) for axis in (1, 2))
        variance = (
            np.minimum(field.scatter_db, 1e3) ** 2 + (np.square(up) + np.square(across)).reshape(len(up), -1) / 12
        )
        centres_m = grid.centres_m - self.origin[:2]
        row, column = np.divmod(np.arange(len(field.prior)), grid.columns)
        block = row // stride * -(-grid.columns // stride) + column // stride
        cells = field.map_db, variance, field.prior, centres_m
        if stride > 1:
            prior = np.bincount(block, field.prior)

            def pooled(maps: np.ndarray) -> np.ndarray:
                return np.array([np.bincount(block, field.prior * each) for each in maps]) / prior

            level_db = pooled(field.map_db)
            cells = level_db, pooled(variance + (field.map_db - level_db[:, block]) ** 2), prior, pooled(centres_m.T).T
        return tuple(np.ascontiguousarray(part, np.float32) for part in cells), block

    def _sample(
        self, batch: Batch, row: int, min_sources: int, max_sources: int, rough: bool = False
    ) -> tuple[list[np.ndarray], np.ndarray]:
        """Samples of shape (SAMPLES, K, 3) and the log evidence, for each K from 1 up."""
        sensors = np.flatnonzero(np.isfinite(batch.signal_db[row]))
        heard = sensors, batch.signal_db[row, sensors].astype(np.float32), batch.censored[row, sensors]
        power_sigma_db, knee_db = np.float32(self.power_sigma_db), np.float32(self.knee_db)
        cells = self._fine, *(self._rough if rough else self._coarse)
        effort = int(min_sources), int(max_sources), _ROUGH_CHAINS if rough else CHAINS
        drawn, evidence = sample_row(*cells, heard, power_sigma_db, knee_db, *effort)
        drawn = drawn + self.origin
        return [drawn[:, count * (count + 1) // 2 :][:, : count + 1] for count in range(len(evidence))], evidence

    def _sample_rows(
        self, batch: Batch, rows: Sequence[int], min_sources: int, max_sources: np.ndarray, rough: bool = False
    ) -> list[tuple[list[np.ndarray], np.ndarray]]:
        def work(first: int) -> list[tuple[list[np.ndarray], np.ndarray]]:
            some = rows[first : first + _TASK_ROWS]
            return [self._sample(batch, row, min_sources, max_sources[row], rough) for row in some]

        return [each for part in self.pool.map(work, range(0, len(rows), _TASK_ROWS)) for each in part]

    def _count_sources(self, batch: Batch) -> tuple[list[list[np.ndarray]], np.ndarray]:
        """Each row's samples and log evidences. Several sources are sought in earnest only where they could win.

        Where nearly all rows have one source, a second needs strong evidence, and a rough grid shows that it has none.
        """
        rows = range(len(batch.max_sources))
        evidence = np.full((len(rows), batch.max_sources.max()), -np.inf)
        drawn: list[list[np.ndarray]] = [[] for _ in rows]
        is_rough = np.full(len(rows), len(rows) >= _MIN_ROUGH_ROWS)
        some, limits = list(rows), np.minimum(batch.max_sources, 2) if is_rough[0] else batch.max_sources
        while some:
            for row, sampled in zip(some, self._sample_rows(batch, some, 1, limits, is_rough[some[0]]), strict=True):
                drawn[row], own = sampled
                evidence[row, : len(own)] = own
            counts, beliefs = choose_counts(evidence)
            some = np.flatnonzero(is_rough & ((counts > 1) | (beliefs < _SURE_BELIEF))).tolist()
            is_rough[some], limits = False, batch.max_sources
        return drawn, evidence

    def locate(self, batch: Batch, sources: int | None) -> tuple[list[np.ndarray], np.ndarray]:
        """Each row's sources as `summarise` gives them, and the probability of their number."""
        rows = range(len(batch.max_sources))
        max_sources = np.full(len(rows), sources) if sources else batch.max_sources
        if sources or self.precise:
            drawn = [each for each, _ in self._sample_rows(batch, rows, sources or 1, max_sources)]
            evidence = np.full((len(rows), max_sources.max()), -np.inf)
        else:
            drawn, evidence = self._count_sources(batch)
        fitted: dict[tuple[int, int], np.ndarray] = {}
        if self.precise:
            for count, some, fits, log_evidence in self._fit_increasing_counts(
                batch, drawn, max_sources, sources or 2, np.ones(1)
            ):
                evidence[some, count - 1] = log_evidence[:, 0]
                fitted.update({(row, count): each for row, each in zip(some.tolist(), fits.sources, strict=True)})
        counts, beliefs = (max_sources, np.full(len(rows), np.nan)) if sources else choose_counts(evidence)
        samples = [np.ascontiguousarray(drawn[row][counts[row] - 1]) for row in rows]
        cell_m = self.field.grid.cell_m
        weights = smooth_weights(samples, self._steps_m(batch), cell_m**2 / np.sum(self.field.prior**2))
        found = [
            summarise(samples[row], weights[row], cell_m * (self.stride if counts[row] > 1 else 1)) for row in rows
        ]
        # A posterior no wider than a cell is limited by the grid. A wider one's centre is off the grid already.
        sharp = [row for row in rows if counts[row] == 1 and found[row][0, 3] + found[row][0, 5] < 2 * cell_m**2]
        if sharp:
            starts = np.array([found[row][None, :, :3] for row in sharp])
            fits = refine(self.field, batch.signal_db[sharp], batch.censored[sharp], starts, self.power_sigma_db)
            for row, each in zip(sharp, fits.sources, strict=True):
                found[row] = each
        return [fitted[row, counts[row]] if self.precise and counts[row] > 1 else found[row] for row in rows], beliefs

    def _fit_increasing_counts(
        self, batch: Batch, drawn: list[list[np.ndarray]], max_sources: np.ndarray, min_sources: int, scales: np.ndarray
    ) -> Iterator[tuple[int, np.ndarray, Fits, np.ndarray]]:
        """Off-grid fits of 1, 2, ... sources to the rows that the last source still helped, and their log evidence.

        `drawn` is extended where it has too few sources.
        """
        rows, count = np.arange(len(drawn)), 1
        starts = np.array([each[0][SAMPLES // 12 :: SAMPLES // 6] for each in drawn])
        before = earlier_likelihood = np.zeros((len(rows), len(scales)))
        while True:
            fits = refine(self.field, batch.signal_db[rows], batch.censored[rows], starts, self.power_sigma_db)
            likelihood, evidence = fits.log_evidence(scales)
            if count > 1:  # Laplace's rule overrates coincident sources, so each pays a minimum penalty
                evidence = np.minimum(evidence, before + likelihood - earlier_likelihood - _MIN_OCCAM)
            yield count, rows, fits, evidence
            onward = (count < max_sources[rows]) & ((evidence > before + 1).any(axis=1) | (count < min_sources))
            if not onward.any():
                return
            rows, before, earlier_likelihood, count = rows[onward], evidence[onward], likelihood[onward], count + 1
            for row in rows.tolist():
                if len(drawn[row]) < count:
                    drawn[row] = self._sample(batch, row, count, max_sources[row])[0]
            chains = np.array([drawn[row][count - 1][_CHAIN_ENDS] for row in rows])
            starts = np.concatenate([chains, self._splits(fits.sources[onward, :, :3])], axis=1)

    def _splits(self, sources: np.ndarray) -> np.ndarray:
        """Starts with one more source: each source in turn becomes two, side by side along x and along y."""
        starts = []
        for source in range(sources.shape[1]):
            for step in np.eye(3)[:2] * self.edge_m / 25:
                start = np.concatenate([sources, sources[:, source, None]], axis=1)
                start[:, source] += step - (0, 0, 3)
                start[:, -1] -= step + (0, 0, 3)
                starts.append(start)
        return np.stack(starts, axis=1)

    def scatter_scale(self, batch: Batch) -> float:
        """The factor on an assumed scatter that these rows make likeliest, whatever their numbers of sources."""
        max_sources = np.minimum(batch.max_sources, 4)
        drawn = [self._sample(batch, row, count, count)[0] for row, count in enumerate(max_sources)]
        evidence = np.full((max_sources.max(), len(max_sources), len(_SCALES)), -np.inf)
        for count, rows, _, log_evidence in self._fit_increasing_counts(batch, drawn, max_sources, 4, _SCALES):
            evidence[count - 1, rows] = log_evidence - count
        levels = np.sum(np.isfinite(batch.signal_db) & ~batch.censored)
        total = np.logaddexp.reduce(evidence).sum(axis=0) - levels * np.log(_SCALES)
        return float(_SCALES[np.argmax(total - np.log(_SCALES) ** 2)])

    def _steps_m(self, batch: Batch) -> np.ndarray:
        """How far a source may go along each axis between neighbouring rows; NaN if they are unrelated."""
        if batch.times_s is None or self.field.speed_m_s is None:
            return np.full(len(batch.max_sources) - 1, np.nan)
        pause_s = np.diff(batch.times_s)
        steps_m = np.hypot(self.field.speed_m_s * pause_s, self.field.grid.cell_m)
        return np.where((pause_s > 0) & (steps_m < _MAX_STEP * self.edge_m), steps_m, np.nan)


def choose_counts(evidence: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each row's likeliest number of sources and its probability, with the numbers' frequencies learned by EM."""
    extra = np.arange(evidence.shape[1])
    likelihood = np.exp(evidence - evidence.max(axis=1, keepdims=True) - _EXTRA_COST * np.maximum(extra - 1, 0))
    pseudo_counts = 3 * 0.25**extra  # about four rows in all
    frequency = pseudo_counts
    for _ in range(100):
        belief = likelihood * frequency
        belief /= belief.sum(axis=1, keepdims=True)
        frequency = belief.sum(axis=0) + pseudo_counts
    return belief.argmax(axis=1) + 1, belief.max(axis=1)
