"""From recordings to timed text, with a Hugging Face model. Needs the extra `ctc-op[speech]`.

The extra's libraries are imported where they are used. So `ctc-op --help` works without them, and
a bad file is refused before PyTorch has taken its seconds to load.
"""

from ctc_op.speech.audio import SAMPLE_RATE, Audio, read_audio
from ctc_op.speech.recogniser import DEFAULT_MODEL, Recogniser
from ctc_op.speech.retiming import Subtitles
from ctc_op.speech.typed import read_text, spell
from ctc_op.transcript.files import check_writable, write_whole

__all__ = [
    "DEFAULT_MODEL",
    "SAMPLE_RATE",
    "Audio",
    "Recogniser",
    "Subtitles",
    "check_writable",
    "read_audio",
    "read_text",
    "spell",
    "write_whole",
]
