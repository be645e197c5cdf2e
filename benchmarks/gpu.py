"""A training step's loss and gradient on a GPU: each drop-in against what it replaces.

Every contender starts from the same logits on the device, and goes through its framework's
autograd. Answers are checked first. A wrong one or an error is reported, and the run goes on.
A peer gets its labels and lengths in each form that it takes, and its best time counts.
"""

from __future__ import annotations

import argparse
import collections
import functools
import os
import sys
import traceback
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np

import ctc_op
from benchmarks import common
from benchmarks.common import SHAPES, Inputs, make_inputs

# Returns the summed loss and its gradient [T, N, A], once the device has finished.
Step = Callable[[], tuple[Any, Any]]
OURS = "ctc-op"


class Case(NamedTuple):
    from_logits: bool = True  # whether ours is spared the log-softmax
    dtype: str = "float32"
    ragged: bool = False


CASES = {
    "log-probabilities": Case(from_logits=False),
    "from_logits": Case(),
    "bfloat16": Case(dtype="bfloat16"),
    "ragged": Case(ragged=True),
}


class Torch:
    contenders = OURS, "PyTorch", "cuDNN"

    def __init__(self, device: str) -> None:
        import torch

        import ctc_op.torch

        if device == "cuda" and not torch.cuda.is_available():
            sys.exit("PyTorch finds no GPU")
        self.torch, self.ours, self.device = torch, ctc_op.torch.ctc_loss, device
        self.wait = torch.cuda.synchronize if device == "cuda" else torch.cpu.synchronize
        name = torch.cuda.get_device_name() if device == "cuda" else "the CPU"
        self.title = f"PyTorch {torch.__version__} on {name}"

    def steps(self, name: str, inputs: Inputs, case: Case) -> list[Step]:
        """One for each form of labels and lengths that may be the contender's fastest."""
        torch = self.torch
        logits = torch.from_numpy(inputs.logits).to(self.device, getattr(torch, case.dtype))
        logits.requires_grad_()
        labels, *counts = map(torch.from_numpy, inputs[1:])
        lists = [count.tolist() for count in counts]
        if name == "cuDNN":  # PyTorch picks it for concatenated int32 labels
            labels = labels[torch.arange(labels.shape[1]) < counts[1][:, None]]
            on_device = [tensor.to(self.device) for tensor in (labels, *counts)]
            forms = [[labels, *lists], [labels, *counts], on_device]
        else:
            labels = labels.to(self.device, torch.int64)
            forms = [[labels, *counts]] if name == OURS else [[labels, *counts], [labels, *lists]]

        def loss(form: list[Any], reduction: str) -> Any:
            if name == OURS and case.from_logits:
                return self.ours(logits, *form, reduction=reduction, from_logits=True)
            function = self.ours if name == OURS else torch.nn.functional.ctc_loss
            return function(logits.log_softmax(2, torch.float32), *form, reduction=reduction)

        def step(form: list[Any]) -> tuple[Any, Any]:
            total = loss(form, "sum")
            (gradient,) = torch.autograd.grad(total, logits)
            self.wait()
            return total, gradient

        def reaches_contender(form: list[Any]) -> bool:
            costs = loss(form, "none")  # a `grad_fn` lasts no longer than its tensor
            return ("Cudnn" in costs.grad_fn.name()) == (name == "cuDNN")

        return [functools.partial(step, form) for form in forms if reaches_contender(form)]

    def to_numpy(self, tensor: Any) -> np.ndarray:
        return tensor.float().numpy(force=True)

    def kernel_times(self, call: Callable[[], object], calls: int = 5) -> dict[str, float]:
        """Microseconds that a call spends in each of the device's kernels and copies."""
        profiler, kind = self.torch.profiler, self.device.upper()
        with profiler.profile(activities=[getattr(profiler.ProfilerActivity, kind)]) as profile:
            for _ in range(calls):
                call()
            self.wait()
        times: dict[str, float] = collections.defaultdict(float)
        for event in profile.events():
            if event.device_type.name == kind and event.cpu_parent is None:
                times[event.name] += event.time_range.elapsed_us() / calls
        return times

    def copy_time(self, inputs: Inputs) -> float:
        source = self.torch.from_numpy(inputs.logits).to(self.device)
        target = source.clone()
        return sum(self.kernel_times(lambda: target.copy_(source)).values())


class Jax:
    contenders = OURS, "optax"

    def __init__(self, device: str) -> None:
        os.environ.setdefault("JAX_PLATFORMS", device)
        import jax
        import optax

        import ctc_op.jax

        self.jax, self.functions = jax, {OURS: ctc_op.jax.ctc_loss, "optax": optax.ctc_loss}
        self.title = f"JAX {jax.__version__} on {jax.devices()[0].device_kind}"

    def steps(self, name: str, inputs: Inputs, case: Case) -> list[Step]:
        jax, function = self.jax, self.functions[name]
        logits = jax.numpy.asarray(inputs.logits.swapaxes(0, 1), case.dtype)
        frames = np.float32(np.arange(logits.shape[1]) >= inputs.frame_counts[:, None])
        room = np.float32(np.arange(inputs.labels.shape[1]) >= inputs.label_counts[:, None])
        rest = jax.device_put((frames, inputs.labels, room))

        def loss(logits: Any, *rest: Any) -> Any:
            return function(logits if name == OURS else logits.astype("float32"), *rest).sum()

        step = jax.jit(jax.value_and_grad(loss))
        return [lambda: jax.block_until_ready(step(logits, *rest))]

    def to_numpy(self, array: Any) -> np.ndarray:
        array = np.asarray(array, np.float32)
        return array.swapaxes(0, 1) if array.ndim else array


class Race:
    """Runs cases, and remembers what went wrong. Times are in microseconds, by contender."""

    def __init__(self, framework: Torch | Jax, rounds: int) -> None:
        self.framework, self.rounds = framework, rounds
        self.faults: list[str] = []
        self.notes: list[str] = []

    def attempt(self, what: str, work: Callable[..., Any], *arguments: Any) -> Any:
        try:
            return work(*arguments)
        except Exception:
            self.faults.append(f"{what}: {traceback.format_exc()}")
            print(self.faults[-1], file=sys.stderr, flush=True)
            return None

    def checked_steps(self, name: str, where: str, inputs: Inputs, case: Case, truth: Any) -> Any:
        """Ours is timed even if it misses its promise. A peer must compute the same thing."""
        steps = []
        bounds = (1e-6, 1e-5 if case.dtype == "float32" else 2**-8) if name == OURS else (1e-4, 0.2)
        for step in self.framework.steps(name, inputs, case):
            loss, gradient = map(self.framework.to_numpy, step())
            errors = abs(loss / truth[0].sum() - 1), np.abs(gradient - truth[1]).max()
            text = "{}, {}: loss off by {:.1e}, gradient by {:.1e}".format(where, name, *errors)
            if errors[0] <= bounds[0] and errors[1] <= bounds[1]:
                steps.append(step)
            elif name == OURS:
                self.faults.append(text)
                steps.append(step)
            else:
                self.notes.append(f"Not timed. {text}")
        return steps

    def wall_times(self, where: str, inputs: Inputs, case: Case) -> dict[str, float]:
        if case.dtype == "bfloat16":  # so that the float64 answer is for the same logits
            inputs.logits.view(np.uint32)[...] &= 0xFFFF0000
        truth = ctc_op.ctc_loss_and_grad(inputs.logits.astype(np.float64), *inputs[1:])
        steps = {}
        for name in self.framework.contenders:
            what, arguments = f"{where}, {name}", (name, where, inputs, case, truth)
            for form, step in enumerate(self.attempt(what, self.checked_steps, *arguments) or []):
                steps[f"{name} {form}"] = step
        times: dict[str, float] = {}
        for key, timing in common.time_calls(steps, self.rounds).items():
            name = key.split()[0]
            times[name] = min(times.get(name, np.inf), timing.median * 1e6)
        return times

    def device_times(self, where: str, inputs: Inputs, case: Case, names: Iterable[str]) -> Any:
        times = {}
        for name in names:
            profiles = map(self.framework.kernel_times, self.framework.steps(name, inputs, case))
            kernels = min(profiles, key=lambda profile: sum(profile.values()))
            times[name] = sum(kernels.values())
            if name == OURS and case == Case():
                parts = ", ".join(f"{kernel[:30]} {time:.1f}" for kernel, time in kernels.items())
                self.notes.append(f"Kernels of {where}: {parts}")
        return times

    def print_row(self, shape: str, label: str, times: dict[str, float]) -> None:
        if not times.get(OURS):
            self.faults.append(f"{shape}, {label}: {OURS} has no time")
        cells = [f"{times[n]:.0f}" if n in times else "" for n in self.framework.contenders]
        common.print_row([shape, label, *cells, f"{speed_up(times):.2f}"])

    def judge(self, target: str, found: float, is_met: bool) -> None:
        word = "not measured" if np.isnan(found) else "met" if is_met else "MISSED"
        self.notes.append(f"Target: {target}: {found:.2f}, {word}")


def speed_up(times: dict[str, float]) -> float:
    """Over the fastest peer; NaN if a time is missing."""
    peers = [time for name, time in times.items() if name != OURS]
    return min(peers) / times[OURS] if peers and times.get(OURS) else np.nan


def print_wall_times(race: Race, shapes: list[str]) -> dict[tuple[str, str], list[str]]:
    """Returns the contenders that were timed, by shape and case."""
    common.print_header("shape", "wall time", *race.framework.contenders, "speed-up")
    timed = {}
    for shape in shapes:
        speed_ups = []
        for label, case in CASES.items():
            if isinstance(race.framework, Jax) and not case.from_logits:
                continue
            where, inputs = f"{shape}, {label}", make_inputs(SHAPES[shape], ragged=case.ragged)
            times = race.attempt(where, race.wall_times, where, inputs, case) or {}
            race.print_row(shape, label, times)
            speed_ups.append(speed_up(times))
            timed[shape, label] = list(times)
        race.judge(f"{shape} never slower", np.min(speed_ups), np.min(speed_ups) >= 1)
    return timed


def print_device_times(race: Race, torch: Torch, timed: dict[tuple[str, str], list[str]]) -> None:
    common.print_header("shape", "device time", *torch.contenders, "speed-up")
    for (shape, label), names in timed.items():
        case = CASES[label]
        where, inputs = f"{shape}, {label}", make_inputs(SHAPES[shape], ragged=case.ragged)
        times = race.attempt(where, race.device_times, where, inputs, case, names) or {}
        race.print_row(shape, label, times)
        if case == Case() and shape == "mandarin":
            copy = race.attempt("a copy", torch.copy_time, inputs)
            copies = times.get(OURS, np.nan) / (copy or np.nan)
            race.judge("mandarin within 1.3 copies", copies, copies <= 1.3)
        elif case == Case():
            race.judge(f"{shape} 3 times on the device", speed_up(times), speed_up(times) >= 3)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("framework", nargs="?", choices=["torch", "jax"], default="torch")
    parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda", help="cpu: a dry run")
    parser.add_argument("--shapes", nargs="+", choices=SHAPES, default=list(SHAPES))
    parser.add_argument("--rounds", type=int, default=4, help="turns that each contender gets")
    args = parser.parse_args()
    framework = (Torch if args.framework == "torch" else Jax)(args.device)
    race = Race(framework, args.rounds)

    print(f"{framework.title}. Microseconds for a forward and a backward pass.")
    # All wall times come first, since the profiler stays attached and slows every later launch.
    timed = print_wall_times(race, args.shapes)
    if isinstance(framework, Torch):
        print_device_times(race, framework, timed)
    print("", *race.notes, *(f"FAILED {fault}" for fault in race.faults), sep="\n")
    return 1 if race.faults else 0


if __name__ == "__main__":
    sys.exit(main())
