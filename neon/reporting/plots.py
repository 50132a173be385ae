"""The paper's figures, drawn from the tables."""

import io
from collections.abc import Iterator, Sequence
from typing import Any

from matplotlib.figure import Figure

from neon.reporting import paper
from neon.reporting.grid import METHODS
from neon.reporting.tables import Table
from neon.scoring.metrics import METRICS

type Series = dict[str, list[dict[str, Any]]]  # by label, one table row for each place on the x axis


def draw(title: str, places: Sequence[str], series: Series, joined: bool = True) -> bytes:
    """A panel for each of the paper's metrics, with 95% intervals."""
    figure = Figure(figsize=(12, 3.4), layout="constrained")
    for axes, metric in zip(figure.subplots(1, len(paper.METRICS)), paper.METRICS, strict=True):
        for i, (label, rows) in enumerate(series.items()):
            xs = [x + 0.08 * (i - (len(series) - 1) / 2) for x in range(len(places))]
            (line,) = axes.plot(xs, [row[metric] for row in rows], "o-" if joined else "o", markersize=4, label=label)
            lows, highs = zip(*(row["intervals"][metric] for row in rows), strict=True)
            axes.vlines(xs, lows, highs, color=line.get_color(), alpha=0.4)
        axes.set_xticks(range(len(places)), places, **({"rotation": 25, "ha": "right"} if len(places[0]) > 2 else {}))
        axes.set_title(METRICS[metric].title, fontsize=10)
        axes.spines[["top", "right"]].set_visible(False)
    figure.suptitle(title, fontsize=11, parse_math=False)
    figure.legend(*axes.get_legend_handles_labels(), loc="outside right center", frameon=False)
    figure.savefig(image := io.BytesIO(), format="png", dpi=100)
    return image.getvalue()


def all_plots(tables: Sequence[Table]) -> Iterator[tuple[str, str, bytes]]:
    """(name of the table it belongs to, file name, PNG)"""
    for table in tables:
        rows = [row for row in table.data if row.get("model")]
        if table.name.startswith("figure"):
            series = {
                METHODS[name].label: [row for row in rows if row["system"] == name] for name in paper.SIZE_SYSTEMS
            }
            yield table.name, f"{table.name}.png", draw(table.title, [row["model"] for row in series["Neon"]], series)
        elif table.name == "table7":
            yield table.name, "table7.png", draw(table.title, [row["system"][1:] for row in rows], {"Neon": rows})
        elif table.name.startswith("table14"):
            title, name = table.title.replace("Table 14", "Figure 3"), table.name.replace("table14", "figure3")
            series = {"With hints": rows[1:], "Original": rows[:1] * len(rows[1:])}
            yield table.name, f"{name}.png", draw(title, [row["label"] for row in rows[1:]], series, joined=False)
