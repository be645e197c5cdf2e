"""Writing sound and video files. Importing this skips a test without PyAV."""

from fractions import Fraction

import numpy as np
import pytest

av = pytest.importorskip("av")

CODECS = {
    ".wav": "pcm_s16le",
    ".flac": "flac",
    ".mp3": "libmp3lame",
    ".aac": "aac",
    ".m4a": "aac",
    ".mp4": "aac",
    ".mkv": "pcm_f32le",
    ".opus": "libopus",
    ".webm": "libopus",
    ".ts": "mp2",
}


def write(path, stretches, rate=48_000, video_seconds=0):
    """`stretches` maps the second at which each starts to its samples, which go in two channels."""
    options = {"movflags": "faststart"} if path.suffix in (".mp4", ".m4a") else {}
    with av.open(f"file:{path}", "w", options=options) as container:
        if stretches:
            track = container.add_stream(CODECS[path.suffix], rate=rate, layout="stereo")
        if video_seconds:
            video = container.add_stream("libvpx" if path.suffix == ".webm" else "mpeg4", rate=5)
            video.width = video.height = 16
            for number in range(5 * video_seconds):
                picture = av.VideoFrame.from_ndarray(np.zeros((16, 16, 3), np.uint8))
                picture.pts = number
                container.mux(video.encode(picture))
            container.mux(video.encode())
        for start, samples in stretches.items():
            for first in range(0, len(samples), rate // 10):
                block = np.float32([samples[first : first + rate // 10]] * 2)
                frame = av.AudioFrame.from_ndarray(block, "fltp", "stereo")
                frame.rate, frame.time_base = rate, Fraction(1, rate)
                frame.pts = round(start * rate) + first
                container.mux(track.encode(frame))
        if stretches:
            container.mux(track.encode())
    return path


def write_tracks(path, tracks, defaults=(), rate=48_000):
    """Each track is [channels, samples]. The tracks with the indices `defaults` are marked so."""
    with av.open(f"file:{path}", "w") as container:
        layouts = [av.AudioLayout(f"{len(track)}c").name for track in tracks]
        streams = [container.add_stream("flac", rate=rate, layout=layout) for layout in layouts]
        for index in defaults:
            streams[index].disposition = av.stream.Disposition.default
        for stream, track, layout in zip(streams, tracks, layouts, strict=True):
            frame = av.AudioFrame.from_ndarray(np.float32(track).T.reshape(1, -1), "flt", layout)
            frame.rate, frame.pts = rate, 0
            container.mux([*stream.encode(frame), *stream.encode()])
    return path
