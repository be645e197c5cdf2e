"""The time and memory that reading an hour of 48 kHz stereo takes. Needs the speech extra."""

from __future__ import annotations

import argparse
import resource
import sys
import tempfile
import time
import wave
from pathlib import Path

import numpy as np

from benchmarks.common import describe_machine, print_header, print_row, set_up
from ctc_op.speech import read_audio


def peak_megabytes() -> float:
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e6


def main() -> None:
    set_up(argparse.ArgumentParser(description=__doc__))
    print(describe_machine("av"))
    second = np.random.default_rng(0).integers(-999, 999, (48_000, 2), np.int16).tobytes()
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "hour.wav")
        with wave.open(str(path), "wb") as file:
            file.setparams((2, 2, 48_000, 0, "NONE", ""))
            for _ in range(3600):
                file.writeframes(second)
        before, started = peak_megabytes(), time.process_time()
        samples = read_audio(path)
        seconds, growth = time.process_time() - started, peak_megabytes() - before
    print_header("Recording", "CPU seconds", "16 kHz samples, MB", "Growth of the peak, MB")
    print_row(["An hour of WAV", f"{seconds:.1f}", round(samples.nbytes / 1e6), round(growth)])


if __name__ == "__main__":
    main()
