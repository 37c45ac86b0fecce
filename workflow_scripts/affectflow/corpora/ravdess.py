"""RAVDESS, whose file names encode all labels."""

import re
from pathlib import Path

import pandas as pd

from affectflow.config.corpora import RavdessCorpus
from affectflow.core.types import Recording
from affectflow.corpora.clips import find_clips, has_clips
from affectflow.corpora.inventory import Inventory

# modality-channel-emotion-intensity-statement-repetition-actor
NAME = re.compile(r"(?P<form>0[123])-(?P<clip>0[12]-0[1-8]-0[12]-0[12]-0[12]-\d\d)")
EXAMPLE = "03-01-05-02-01-01-12.wav"
AUDIO_VISUAL, VIDEO_ONLY, AUDIO_ONLY = "01", "02", "03"
EMOTIONS = ("neutral", "calm", "happy", "sad", "angry", "fearful", "disgust", "surprised")
HIGH_AROUSAL = ("happy", "angry", "fearful", "surprised")


def recognise_path(path: Path) -> bool:
    return has_clips(path, NAME)


def scan_recordings(settings: RavdessCorpus) -> Inventory:
    clips, excluded = find_clips(settings.path, NAME, EXAMPLE)
    recordings = []
    for forms in clips.values():
        # The three forms are one performance, and the video-only one has a silent track.
        audio = forms.get(AUDIO_ONLY) or forms.get(AUDIO_VISUAL) or forms[VIDEO_ONLY]
        files = {"audio": audio}
        if video := forms.get(AUDIO_VISUAL) or forms.get(VIDEO_ONLY):
            files["video"] = video
        recordings.append(Recording(Path(audio).stem, files))
    song_count = sum(clip.startswith("02") for clip in clips)
    speech_count = len(clips) - song_count
    note = f"{speech_count:,} speech clips (published: 1,440) and {song_count:,} songs (1,012)."
    return Inventory(recordings, excluded, notes=[note])


def annotate_segments(
    settings: RavdessCorpus, inventory: Inventory, segments: pd.DataFrame
) -> pd.DataFrame:
    fields = segments["recording"].str.split("-", expand=True)
    emotion = fields[2].map(lambda code: EMOTIONS[int(code) - 1])
    columns = {
        "speaker": fields[6],
        "emotion": emotion,
        "arousal": emotion.isin(HIGH_AROUSAL).map({True: "high", False: "low"}),
        "intensity": fields[3].map({"01": "normal", "02": "strong"}),
        "statement": fields[4].map({"01": "kids", "02": "dogs"}),
        "channel": fields[1].map({"01": "speech", "02": "song"}),
    }
    return pd.DataFrame(columns)
