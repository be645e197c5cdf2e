"""From recordings to timed text, with a Hugging Face model. Needs the extra `ctc-op[speech]`.

The extra's libraries are imported where they are used. So `ctc-op --help` works without them, and
a bad file is refused before PyTorch has taken its seconds to load.
"""

from ctc_op.speech.audio import SAMPLE_RATE, Audio, Recording, read_audio
from ctc_op.speech.labels import spell
from ctc_op.speech.recogniser import DEFAULT_MODEL, Recogniser
from ctc_op.speech.subtitles import Subtitles
from ctc_op.speech.text_files import read_text
from ctc_op.transcript.files import check_writable, write_whole

__all__ = [
    "DEFAULT_MODEL",
    "SAMPLE_RATE",
    "Audio",
    "Recogniser",
    "Recording",
    "Subtitles",
    "check_writable",
    "read_audio",
    "read_text",
    "spell",
    "write_whole",
]
