"""Measure the size and the build time of a labelling page of 100 clips.

The baseline decodes each recording from its start, as the workflow does, and does not encode clips.
"""

from pathlib import Path
from tempfile import TemporaryDirectory

import av
import numpy as np
import soxr

from affectflow.commands.label.clips import Item, encode_clips
from affectflow.commands.label.page import build_class_question, render_page
from affectflow.media.audio import SAMPLE_RATE, cut_clips, read_audio, stream_audio
from timing import build_parser, load_clips, measure_time, print_speedup

HOUR = 3600
CODECS = {"wav": "pcm_s16le", "mp3": "mp3", "m4a": "aac"}


def measure_page(title: str, items: list[Item]) -> None:
    with measure_time() as timing:
        clips, errors = encode_clips(items)
        page = render_page(build_class_question("label", ["a", "b"], None), clips)
    assert len(clips) == 100, errors
    megabytes = len(page) / 1e6
    print(f"{title}: {megabytes:.1f} MB, {timing.cpu:.1f} CPU s, {timing.wall:.1f} s", flush=True)
    if len({item.audio for item in items}) == 1 and not items[0].video:
        with measure_time() as baseline:
            list(cut_clips(stream_audio(items[0].audio), [(i.start, i.end) for i in items]))
        print_speedup("  against only decoding it", baseline, timing)


def repeat_packets(source: Path, path: Path, seconds: float) -> None:
    """Write a long recording by repeating the packets of `source`, without encoding."""
    with av.open(path, "w") as output, av.open(source) as clip:
        tracks = {stream.index: output.add_stream_from_template(stream) for stream in clip.streams}
        duration = clip.duration / 1e6
        if not clip.streams.video:
            durations = (
                packet.duration * packet.time_base for packet in clip.demux() if packet.size
            )
            duration = sum(durations)
        for repetition in range(int(seconds / duration) + 1):
            with av.open(source) as copy:
                for packet in (packet for packet in copy.demux() if packet.size):
                    shift = round(repetition * duration / packet.time_base)
                    packet.pts, packet.dts = packet.pts + shift, packet.dts + shift
                    packet.stream = tracks[packet.stream.index]
                    output.mux(packet)


def write_stereo(waveform: np.ndarray, path: Path) -> None:
    stereo = np.tile(soxr.resample(waveform, SAMPLE_RATE, 48000), (2, 1))
    with av.open(path, "w") as container:
        track = container.add_stream(CODECS[path.suffix[1:]], 48000, layout="stereo")
        frame = av.AudioFrame.from_ndarray(stereo, "fltp", "stereo")
        frame.sample_rate, frame.pts = 48000, 0
        container.mux(track.encode(frame) + track.encode())


def make_final_items(path: Path, seconds: float, video: bool = False) -> list[Item]:
    """Return 100 items of length `seconds` from the end of the one-hour recording at `path`."""
    starts = HOUR - np.arange(100, 0, -1) * (seconds + 1)
    video_path = str(path) if video else None
    return [Item(str(t), t, t + seconds, str(path), video=video_path) for t in starts.tolist()]


def main() -> None:
    data = build_parser(__doc__).parse_args().data
    waveforms = {file: read_audio(file) for file in load_clips(data, "ravdess")["file"][:100]}
    items = [Item(f, 0, len(waveform) / SAMPLE_RATE, f) for f, waveform in waveforms.items()]
    measure_page("RAVDESS's clips", items)
    with TemporaryDirectory() as directory:
        for suffix in CODECS:
            short_path, long_path = (
                Path(directory, f"{name}.{suffix}") for name in ("short", "long")
            )
            write_stereo(np.concatenate(list(waveforms.values())[:8]), short_path)
            repeat_packets(short_path, long_path, HOUR)
            for seconds in (4, 20) if suffix == "wav" else (4,):
                items = make_final_items(long_path, seconds)
                measure_page(f"{seconds} s each from the end of an hour of {suffix}", items)
            long_path.unlink()
        for video in sorted(data.glob("grid/*.mpg"))[:1]:
            items = [Item(str(n), 0, 2.9, str(video), video=str(video)) for n in range(100)]
            measure_page("3 s each of GRID's video, 360 by 288", items)
        for video in sorted(data.glob("ravdess-video/*/*.mp4"))[:1]:
            repeat_packets(video, long_path := Path(directory, "long.mp4"), HOUR)
            items = make_final_items(long_path, 4, video=True)
            measure_page("4 s each from the end of an hour of 720p video", items)


if __name__ == "__main__":
    main()
