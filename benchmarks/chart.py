"""Draws docs/speed.svg from its table in docs/performance.md: `python -m benchmarks.chart`"""

import itertools
from pathlib import Path

import matplotlib.pyplot as plt

DOCS = Path(__file__).parents[1] / "docs"
WIDEST = 2.5
COLOURS = {"1": "#2f6db5", "2": "#e8a33d"}


def ratios() -> dict[str, dict[str, float]]:
    lines = (DOCS / "performance.md").read_text().splitlines()
    table = itertools.dropwhile(lambda line: not line.startswith("| Model | Threads |"), lines)
    found: dict[str, dict[str, float]] = {}
    for line in list(itertools.takewhile(bool, table))[2:]:
        model, threads, *_, ratio = (cell.strip() for cell in line.strip("|").split("|"))
        found.setdefault(model, {})[threads] = float(ratio)
    return found


def main() -> None:
    plt.rcParams |= {"svg.fonttype": "none", "svg.hashsalt": "", "font.size": 9}
    models = ratios()
    figure, axes = plt.subplots(figsize=(8, 0.36 * len(models) + 0.9), layout="constrained")
    for shift, (threads, colour) in zip((-0.2, 0.2), COLOURS.items(), strict=True):
        values = [model[threads] for model in models.values()]
        places, lengths = [n + shift for n in range(len(values))], [min(v, WIDEST) for v in values]
        label = "1 thread" if threads == "1" else f"{threads} threads"
        bars = axes.barh(places, lengths, 0.38, color=colour, label=label)
        texts = [f"{v:.2f}" if v <= WIDEST else f"{v:.3g}, cut off" for v in values]
        axes.bar_label(bars, texts, padding=3, fontsize=8)
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set_yticks(range(len(models)), models)
    axes.set(xlim=(0, WIDEST + 0.4), ylim=(len(models) - 0.4, -0.6))
    axes.set_xlabel("The faster peer's time over ours. Above 1, we are faster")
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(loc="lower right", frameon=False)
    figure.savefig(DOCS / "speed.svg", metadata={"Date": None, "Creator": None})


if __name__ == "__main__":
    main()
