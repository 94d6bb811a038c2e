"""Run the benchmarks, and write their tables into docs/benchmarks.md and docs/ablation.md.

uv run benchmarks/run.py [section ...] [--install-peers]

The sections are quality, lending, training, advice, slow, features, scale and ablation.
"""

import importlib
import re
import sys
import warnings

from common import ROOT, SHARED

SECTIONS = ("quality", "lending", "training", "advice", "slow", "features", "scale", "ablation")


def markdown(grid):
    rule = ["---" if grid.is_text(column) else "--:" for column in range(len(grid.header))]
    lines = [f"| {' | '.join(cells)} |" for cells in (grid.header, rule, *grid.rows)]
    return "\n\n".join(filter(None, [f"**{grid.title}**", "\n".join(lines), grid.note]))


def main():
    chosen = [word for word in sys.argv[1:] if word != "--install-peers"] or SECTIONS
    if not set(chosen) <= set(SECTIONS):
        sys.exit(__doc__)
    if not (SHARED / "data").is_dir():
        sys.exit("The benchmarks need the public tables in ../shared/data; docs/benchmarks.md lists them.")
    warnings.simplefilter("ignore")
    for name in chosen:
        tables = []
        for grid in importlib.import_module(name).measure():
            print(grid, end="\n\n", flush=True)
            tables.append(markdown(grid))
        page = ROOT / "docs" / ("ablation.md" if name == "ablation" else "benchmarks.md")
        before, _, after = re.split(rf"(?s)(<!-- {name} -->.*?<!-- end -->)", page.read_text("utf-8"))
        page.write_text(before + "\n\n".join([f"<!-- {name} -->", *tables, "<!-- end -->"]) + after, "utf-8")


if __name__ == "__main__":
    main()
