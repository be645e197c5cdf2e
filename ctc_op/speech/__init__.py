"""From recordings to timed text, with a Hugging Face model. Needs the extra `ctc-op[speech]`.

The extra's libraries are imported where they are used. So `ctc-op --help` works without them, and
a bad file is refused before PyTorch has taken its seconds to load.
"""

from ctc_op.speech.audio import SAMPLE_RATE, read_audio
from ctc_op.speech.typed import read_text

DEFAULT_MODEL = "facebook/wav2vec2-base-960h"

__all__ = ["DEFAULT_MODEL", "SAMPLE_RATE", "read_audio", "read_text"]
