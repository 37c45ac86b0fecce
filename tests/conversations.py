"""Long recordings with tiers and turns, read without any audio."""

from annotated import (
    format_textgrid,
    read_corpus,
    write_corpus,
)

BY_SPEAKER = {"tiers": "{speaker}_emotion"}
TALK_TIERS = {"anna_emotion": [(1, 4, "happy"), (10, 12, "Sad ")], "ben_emotion": [(3, 8, "sad")]}
COLUMNS = "start", "end", "speaker", "label"


def read_segments(directory, files, manifest="file\na.wav\n", speech=(), **settings):
    return read_corpus(write_corpus(directory, manifest, files, **settings), speech)


def build_grids(*speaker_lists):
    """Return a TextGrid for each list of speakers, named r0, r1..., and their manifest."""
    files = {
        f"r{n}.TextGrid": format_textgrid(
            {f"{name}_emotion": [(k, k + 1, "sad")] for k, name in enumerate(speaker_names)}
        )
        for n, speaker_names in enumerate(speaker_lists)
    }
    return files, "file\n" + "".join(f"r{n}.wav\n" for n in range(len(speaker_lists)))
