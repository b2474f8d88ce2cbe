"""Draws findings and quiet workloads picked at random from real files, for review by eye.

Run as `python -m benchmarks.detection_review OUTPUT_FOLDER FILE...`, with the `bench` extra.
"""

import random
from collections import Counter
from pathlib import Path

import click
import numpy as np
from matplotlib.figure import Figure

from lowtide.analysis.detect import Detection, detect
from lowtide.analysis.finding import DetectedFinding
from lowtide.sources.files.read import read_files
from lowtide.units import DAY, MIB

CHARTS, COLUMNS = 30, 5

Chart = tuple[str, Detection, DetectedFinding | None]


def draw(charts: list[Chart], path: Path) -> None:
    figure = Figure(figsize=(20, 14), layout="constrained")
    for axes, (name, detection, finding) in zip(
        figure.subplots(CHARTS // COLUMNS, COLUMNS).flat, charts, strict=False
    ):
        begins = min((life.times[0] for life in detection.lives), default=0)
        for life in detection.lives:
            axes.plot((life.times - begins) / DAY, life.values / MIB, linewidth=0.4)
        axes.set(title=f"{name}: {finding.kind}" if finding else name, yscale="log")
        if finding:
            times, sizes = np.array(finding.evidence["line"]).T
            axes.plot((times - begins) / DAY, sizes / MIB, "k", linewidth=2)
    figure.savefig(path, dpi=90)


@click.command()
@click.argument("folder", type=click.Path(file_okay=False, exists=True, path_type=Path))
@click.argument("files", nargs=-1, required=True, type=click.Path(exists=True, path_type=Path))
def main(folder: Path, files: tuple[Path, ...]) -> None:
    """Write findings.png and quiet.png."""
    results = {history.key.name: detect(history) for history in read_files(files)}
    found: list[Chart] = [
        (name, result, finding) for name, result in results.items() for finding in result.findings
    ]
    quiet: list[Chart] = [(name, one, None) for name, one in results.items() if not one.findings]
    kinds = Counter(finding.kind.value for _, _, finding in found if finding)
    print(f"{len(quiet)} of {len(results)} workloads are quiet; findings: {dict(kinds)}")
    for title, charts in (("findings", found), ("quiet", quiet)):
        draw(random.Random(0).sample(charts, min(CHARTS, len(charts))), folder / f"{title}.png")


if __name__ == "__main__":
    main()
