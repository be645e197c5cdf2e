"""Print when each word of a transcript is said in an audio file, and draw the alignment.

    python examples/align.py speech.wav said.txt --picture alignment.png

This is `python -m ctc_op align`, with a picture by default.
"""

import runpy
import sys

if __name__ == "__main__":
    sys.argv[1:1] = ["align", "--picture", "alignment.png"]
    runpy.run_module("ctc_op", run_name="__main__")
