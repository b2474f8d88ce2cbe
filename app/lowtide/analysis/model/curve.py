"""A side's memory as one curve by age, times a factor for each life."""

from dataclasses import dataclass

import numpy as np

from lowtide.analysis.model.side import Side
from lowtide.analysis.robust import ROUNDS, Flags, ratio, row_medians
from lowtide.types import Floats, Ints

BLOCKS = 24  # Of age, in a curve.


@dataclass(frozen=True, slots=True)
class Table:
    """Mean bytes in a row for each life and a column for each block of ages; NaN for none."""

    lives: Ints
    ages: Floats
    cells: Floats

    def only(self, columns: Flags) -> "Table":
        cells = self.cells if columns.all() else self.cells.compress(columns, axis=1)
        rows = np.isfinite(cells).any(axis=1)
        return Table(self.lives[rows], self.ages[columns], cells.compress(rows, axis=0))

    @property
    def seen(self) -> Flags:
        return np.isfinite(self.ages)

    def fit(self) -> tuple[Floats, Floats]:
        """The curve and the factors. A plain mean would jump wherever a large life ends."""
        is_known = np.isfinite(self.cells)
        present, cells = is_known.astype(np.float64), np.where(is_known, self.cells, 0)
        by_age, by_life, factors = cells.sum(axis=0), cells.sum(axis=1), np.ones(len(cells))
        for _ in range(1 if is_known.all() else ROUNDS):
            curve = by_age / (factors @ present)
            factors = by_life / (present @ curve)
        return curve, factors

    def typical(self) -> Floats:
        """The median curve across lives, which one sick replica does not move."""
        return row_medians((self.cells / self.fit()[1][:, None]).T)


def tabulate(
    side: Side,
    ages: Ints,
    span: tuple[float, float],
    blocks: int = BLOCKS,
    sizes: Floats | None = None,
    width: int = 0,
) -> Table:
    """Average a side by life and block of age. `ages` and `sizes` have a value for each bin."""
    width = width or side.model.bins.width
    first, last = int(span[0] // width), int(span[1] // width)
    count = max(1, min(blocks, last - first + 1))
    steps, rows, sizes = ages // width - first, side.rows, side.sizes if sizes is None else sizes
    if not (kept := (steps >= 0) & (steps <= last - first)).all():
        steps, rows, sizes, ages = steps[kept], rows[kept], sizes[kept], ages[kept]
    column = steps * count // (last - first + 1)
    cell, shape = rows * count + column, (len(side.lives), count)
    counts = np.bincount(cell, minlength=shape[0] * count).reshape(shape)
    cells = ratio(np.bincount(cell, sizes, counts.size).reshape(shape), counts)
    return Table(side.lives, ratio(np.bincount(column, ages, count), counts.sum(axis=0)), cells)
