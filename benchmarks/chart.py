"""Summarise the rows of `benchmarks.sweep --save`: `python -m benchmarks.chart ROWS CHART.png`."""

import json
import statistics
import sys
from collections import defaultdict
from pathlib import Path

import matplotlib.pyplot as plt


def table(by_family: dict[str, list[dict]], sizes: list[str]) -> str:
    lines = [
        f"| Family | Rows | {' | '.join(sizes)} | Under 0.8x | Worst |",
        "|---" * (len(sizes) + 4) + "|",
    ]
    for family, rows in by_family.items():
        at_size = [[row["ratio"] for row in rows if row["size"] == size] for size in sizes]
        means = [
            f"{statistics.geometric_mean(ratios):.2f}x" if ratios else "" for ratios in at_size
        ]
        worst, slow = min(rows, key=lambda row: row["ratio"]), sum(r["ratio"] < 0.8 for r in rows)
        cells = [family, len(rows), *means, slow, f"{worst['ratio']:.2f}x `{worst['op']}`"]
        lines.append(f"| {' | '.join(map(str, cells))} |")
    return "\n".join(lines)


def draw(by_family: dict[str, list[dict]], sizes: list[str], path: str) -> None:
    figure, axes = plt.subplots(figsize=(8, 1 + 0.32 * len(by_family)), layout="constrained")
    for number, size in enumerate(sizes):
        points = [
            (row["ratio"], place + 0.6 * (number + 0.5) / len(sizes) - 0.3)
            for place, rows in enumerate(by_family.values())
            for row in rows
            if row["size"] == size
        ]
        axes.scatter(*zip(*points, strict=True), s=9, alpha=0.6, linewidths=0, label=size)
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set_xscale("log", base=2)
    axes.xaxis.set_major_formatter("{x:g}x")
    axes.set_yticks(range(len(by_family)), by_family)
    axes.invert_yaxis()
    axes.set_xlabel("Speed against the fastest peer, one dot a benchmark row")
    axes.legend()
    figure.savefig(path, dpi=100)


def main(rows_path: str, chart_path: str) -> None:
    rows = [json.loads(line) for line in Path(rows_path).read_text().splitlines()]
    by_family = defaultdict(list)
    for row in rows:
        by_family[row["family"]].append(row)
    sizes = list(dict.fromkeys(row["size"] for row in rows))
    print(table({**by_family, "**all**": rows}, sizes))
    draw(by_family, sizes, chart_path)


if __name__ == "__main__":
    main(*sys.argv[1:])
