"""What each kind of user gets, against PyTorch, optax, Paddle and warp-ctc: answers, then times."""

from __future__ import annotations

import argparse
import statistics
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from benchmarks import common
from benchmarks.common import OFF_LIST, SHAPES, THREADS, Inputs, Timing
from benchmarks.contenders import DISTRIBUTIONS, OURS, PEERS, REPLACES, Contender
from ctc_op.reference import ctc_ref

Row = dict[str, Timing]
TRAINED = "trained"  # the row of a trained model's scores, which the mean leaves out


def check_answers(inputs: Inputs, contenders: dict[str, Contender]) -> None:
    """Ours must keep its promise. The peers need only be computing the same thing."""
    true_costs, true_gradient = ctc_ref(*inputs, length_unit="frames")
    for name, contender in contenders.items():
        loss, gradient = contender.answer()
        loss_tolerance, tolerance = (1e-6, 1e-5) if name in OURS else (1e-4, 0.2)
        np.testing.assert_allclose(loss, true_costs.sum(), rtol=loss_tolerance, err_msg=name)
        if not (error := np.abs(gradient - true_gradient).max()) <= tolerance:
            raise SystemExit(f"{name}'s gradient is off by {error:.1e}")


def copier(logits: np.ndarray, helper: ThreadPoolExecutor) -> Callable[[], None]:
    """A copy on two threads: the memory traffic that any gradient needs."""
    sources, targets = (np.array_split(a.ravel(), THREADS) for a in (logits, np.empty_like(logits)))

    def call() -> None:
        other_half = helper.submit(np.copyto, targets[1], sources[1])
        np.copyto(targets[0], sources[0])
        other_half.result()

    return call


def race(inputs: Inputs, names: Iterable[str], rounds: int) -> Row:
    contenders = {name: (OURS | PEERS)[name](inputs) for name in names}
    check_answers(inputs, contenders)
    calls = {name: contender.call for name, contender in contenders.items()}
    with ThreadPoolExecutor(1) as helper:
        if inputs.logits.nbytes > 32e6:
            calls["copy"] = copier(inputs.logits, helper)
        return common.time_calls(calls, rounds)


def speed_up(row: Row, ours: str) -> float:
    replaced = [REPLACES[ours]] if ours in REPLACES else PEERS
    return min(row[peer].median for peer in replaced) / row[ours].median


def print_times(rows: dict[str, Row], names: list[str]) -> None:
    print("\nMedian ms ± half the interquartile range.")
    common.print_header("Shape", *names)
    for shape, row in rows.items():
        common.print_row([shape, *(row[name] for name in names)])


def print_speed_ups(rows: dict[str, Row]) -> None:
    print("\nSpeed-up over the function that it replaces; for NumPy, over the fastest peer.")
    common.print_header("Shape", *OURS)
    table = {shape: [speed_up(row, ours) for ours in OURS] for shape, row in rows.items()}
    trained = {TRAINED: table.pop(TRAINED)} if TRAINED in table else {}
    columns = list(zip(*table.values(), strict=True))
    table |= {"Geometric mean": list(map(statistics.geometric_mean, columns)), **trained}
    for shape, ratios in table.items():
        common.print_row([shape, *(f"{ratio:.1f}" for ratio in ratios)])


def print_memory_bound(rows: dict[str, Row]) -> None:
    print("\nWhere the logits exceed the caches: the time with out=, over that of copying them.")
    common.print_header("Shape", "Times as long")
    for shape, row in rows.items():
        if "copy" in row:
            common.print_row([shape, f"{row['NumPy, out='].median / row['copy'].median:.2f}"])


def save_chart(rows: dict[str, Row], path: Path) -> None:
    bars = {
        "one import": "PyTorch, one changed import",
        "from_logits": "PyTorch, from_logits=True",
        "in JAX": "JAX, over optax",
        "NumPy": "NumPy, over the fastest peer",
    }
    figure = Figure(figsize=(8, 5.4), layout="constrained")
    axes = figure.subplots()
    for k, (ours, label) in enumerate(bars.items()):
        ratios = [speed_up(row, ours) for row in rows.values()]
        drawn = axes.barh(np.arange(len(rows)) + 0.21 * (k - 1.5), ratios, 0.2, label=label)
        axes.bar_label(drawn, fmt="%.0f", padding=2, fontsize=8)
    axes.set_yticks(range(len(rows)), rows)
    axes.invert_yaxis()
    axes.set_xlabel("speed-up of loss and gradient")
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False)
    figure.savefig(path, dpi=100)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--off-list", action="store_true", help="time odd, ragged shapes instead")
    parser.add_argument("--ours", action="store_true", help="leave the peers out, which is quick")
    parser.add_argument("--chart", type=Path, help="save a chart here")
    args = common.set_up(parser)
    if args.ours and args.chart:
        parser.error("the chart needs the peers")
    shapes = {", ".join(map(str, s)): s for s in OFF_LIST} if args.off_list else SHAPES
    names = [*OURS] if args.ours else [*PEERS, *OURS]

    print(common.describe_machine(*DISTRIBUTIONS), flush=True)
    rows = {
        name: race(common.make_inputs(shape, ragged=args.off_list), names, args.rounds)
        for name, shape in shapes.items()
    }
    if not args.off_list and common.has_speech():
        rows[TRAINED] = race(common.make_speech(18, utterances=8), names, args.rounds)
    print_times(rows, list(OURS))
    if not args.ours:
        print_times(rows, list(PEERS))
        print_speed_ups(rows)
    print_memory_bound(rows)
    if args.chart:
        save_chart(rows, args.chart)


if __name__ == "__main__":
    main()
