"""`otoloop bench`: the time that each block takes, and the budget of the whole delay."""

from typing import Annotated, Any

import typer

from otoloop.cli import options
from otoloop.cli.output import print_json, print_table, progress_bar

app = typer.Typer()

PRESETS = ("off", "nlms", "pnlms", "ipnlms", "ipnlms-l0", "speech-in-noise", "slms", "default")
INTERFACES = {"kernel": "Inside C", "python": "Through Engine.process"}
TIMES = {"median_us": "Median", "p99_us": "99%", "p999_us": "99.9%", "max_us": "Maximum"}
SHARES = {"mean_share": "Mean load", "p999_share": "99.9% load"}

Table = tuple[list[str], list[list[Any]]]


@app.command("bench")
def bench_command(
    names: Annotated[
        list[str] | None,
        typer.Option("--config", metavar="NAME_OR_FILE", help="What to time; repeat for more."),
    ] = None,
    settings: options.Settings = None,
    taps: Annotated[
        list[int] | None, typer.Option(metavar="N", help="A filter length; repeat for more.")
    ] = None,
    block: Annotated[
        list[int] | None, typer.Option(metavar="N", help="A block size; repeat for more.")
    ] = None,
    seconds: Annotated[float, typer.Option(metavar="S", help="Sound to time for each row.")] = 10,
    device_rate: Annotated[
        int, typer.Option(metavar="HZ", help="The sound card's rate, for the delay budget.")
    ] = 48_000,
    rig_ms: Annotated[
        float, typer.Option(metavar="MS", help="The sound card's round trip, for the delay budget.")
    ] = 3,
    markdown: Annotated[bool, typer.Option("--markdown", help="Print Markdown tables.")] = False,
    as_json: options.Json = False,
) -> None:
    """Time the engine block by block, and add up the delay from microphone to receiver."""
    from otoloop.benchmark.budget import PARTS, delay_budget
    from otoloop.benchmark.latency import HISTOGRAM_EDGES_US, grid, measure, tour
    from otoloop.config import load_config
    from otoloop.settings import parse_assignments

    overrides = parse_assignments(settings)
    configs = {name: load_config(name, overrides) for name in names or PRESETS}
    chosen = names or taps or block
    setups = grid(configs, taps or (), block or ()) if chosen else list(tour(configs, PRESETS[-2:]))
    budgets = {
        name: delay_budget(load_config(name, overrides), device_rate, rig_ms)
        for name in names or ("default", "low-latency")
    }
    rows: list[dict[str, Any]] = []
    with progress_bar("bench") as progress:
        for setup in setups:
            rows.append(measure(setup, seconds))
            progress(len(rows) / len(setups))
    if as_json:
        print_json({"latency": rows, "histogram_edges_us": HISTOGRAM_EDGES_US, "delay": budgets})
        return
    tables = {f"{title}, in µs a block": _times(rows, key) for key, title in INTERFACES.items()}
    tables["Blocks by their time inside C, in µs"] = _histograms(rows, HISTOGRAM_EDGES_US)
    tables[f"Delay in ms, on a {device_rate} Hz device"] = (
        ["", *budgets],
        [
            [label, *(f"{parts[key]:.2f}" for parts in budgets.values())]
            for key, label in PARTS.items()
        ],
    )
    for title, table in tables.items():
        print(f"{title}:\n")
        (_print_markdown if markdown else print_table)(*table)
        print()


def _setup(row: dict[str, Any]) -> list[Any]:
    return [row["config"], row["taps"] or "-", row["block"]]


def _times(rows: list[dict[str, Any]], interface: str) -> Table:
    return ["", "Taps", "Block", *TIMES.values(), *SHARES.values()], [
        _setup(row)
        + [f"{row[interface][key]:.2f}" for key in TIMES]
        + [f"{row[interface][key]:.2%}" for key in SHARES]
        for row in rows
    ]


def _histograms(rows: list[dict[str, Any]], edges_us: tuple[float, ...]) -> Table:
    labels = [*(f"<{edge:g}" for edge in edges_us), "more"]
    used = [i for i in range(len(labels)) if any(row["kernel"]["histogram"][i] for row in rows)]
    bins = slice(used[0], used[-1] + 1)
    return ["", "Taps", "Block", *labels[bins]], [
        _setup(row) + [count or "" for count in row["kernel"]["histogram"][bins]] for row in rows
    ]


def _print_markdown(header: list[str], rows: list[list[Any]]) -> None:
    for line in [header, ["---", *["--:"] * (len(header) - 1)], *rows]:
        print("| " + " | ".join(str(cell).replace("|", r"\|") for cell in line) + " |")
