"""The results of `gpufer bench` as a table and as a chart."""

from typing import Any

from matplotlib.figure import Figure


def as_table(report: dict[str, Any]) -> str:
    videos = report["videos"]
    lines = [
        _title(report),
        f"{videos['clips']} {'synthetic' if videos['synthetic'] else 'of your'} clips. "
        "The back ends agree. Medians, with the interquartile range as the spread.",
        "",
        f"{'stage':17}{'device':8}{'back end':10}{'frames/s':>10}{'spread':>8}  how",
    ]
    lines += [
        "{stage:17}{device:8}{backend:10}{frames_per_s:10,.0f}{spread:8.0%}  {note}".format(**row)
        for row in report["results"]
    ]
    return "\n".join(lines)


def as_chart(report: dict[str, Any]) -> Figure:
    rows = report["results"][::-1]
    figure = Figure((10, 1.2 + 0.35 * len(rows)), layout="constrained")
    axes = figure.subplots()
    names = [
        "{stage}: {device} {backend} ({note})".format(**row).replace(" - ", " ") for row in rows
    ]
    rates = [row["frames_per_s"] for row in rows]
    bars = axes.barh(
        names,
        rates,
        xerr=[row["frames_per_s"] * row["spread"] / 2 for row in rows],
        color=["#0072b2" if row["device"] == "cpu" else "#009e73" for row in rows],
        log=True,
    )
    axes.bar_label(bars, [f"{rate:,.0f}" for rate in rates], padding=4)
    axes.set(xlabel="frames a second", title=_title(report), xlim=(min(rates) / 3, max(rates) * 3))
    axes.spines[["top", "right"]].set_visible(False)
    return figure


def _title(report: dict[str, Any]) -> str:
    machine = report["machine"]
    return f"{machine['cpu']}, {machine['cores']} cores; {', '.join(machine['gpus']) or 'no GPU'}"
