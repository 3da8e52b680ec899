"""Summarise the rows of `benchmarks.sweep --save`: `python -m benchmarks.chart ROWS CHART.png`."""

import json
import statistics
import sys
from collections import defaultdict
from pathlib import Path

import matplotlib.pyplot as plt


def run_of(row: dict) -> str:
    return row["size"] if row["dtype"] == "float32" else f"{row['size']} {row['dtype']}"


def cell(rows: list[dict], run: str) -> str:
    """The geometric mean and, from 1 MB up, how many rows are under 0.8x."""
    ratios = [row["ratio"] for row in rows if run_of(row) == run]
    slow = 0 if "KB" in run else sum(ratio < 0.8 for ratio in ratios)
    mean = f"{statistics.geometric_mean(ratios):.2f}x" if ratios else ""
    return f"{mean} ({slow}/{len(ratios)})" if slow else mean


def table(by_family: dict[str, list[dict]], runs: list[str]) -> str:
    lines = [["Family", *runs, "Worst from 1 MB up"], ["---"] * (len(runs) + 2)]
    for family, rows in by_family.items():
        worst = min(rows, key=lambda row: ("KB" in row["size"], row["ratio"]))
        named = f"{worst['ratio']:.2f}x `{worst['op']}`, {run_of(worst)}"
        lines.append([family, *(cell(rows, run) for run in runs), named])
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def draw(by_family: dict[str, list[dict]], sizes: list[str], path: str) -> None:
    figure, axes = plt.subplots(figsize=(8, 1 + 0.32 * len(by_family)), layout="constrained")
    for number, size in enumerate(sizes):
        points = [
            (row["ratio"], place + 0.6 * (number + 0.5) / len(sizes) - 0.3)
            for place, rows in enumerate(by_family.values())
            for row in rows
            if run_of(row) == size
        ]
        axes.scatter(*zip(*points, strict=True), s=9, alpha=0.6, linewidths=0, label=size)
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set_xscale("log", base=2)
    axes.xaxis.set_major_formatter("{x:g}x")
    axes.set_yticks(range(len(by_family)), by_family)
    axes.invert_yaxis()
    axes.set_xlabel("Speed against the fastest peer in float32, one dot a benchmark row")
    axes.legend()
    figure.savefig(path, dpi=100)


def main(rows_path: str, chart_path: str) -> None:
    rows = [json.loads(line) for line in Path(rows_path).read_text().splitlines()]
    by_family = defaultdict(list)
    for row in rows:
        by_family[row["family"]].append(row)
    runs = list(dict.fromkeys(map(run_of, rows)))
    print(table({**by_family, "**all**": rows}, runs))
    draw(by_family, [run for run in runs if " " not in run], chart_path)


if __name__ == "__main__":
    main(*sys.argv[1:])
