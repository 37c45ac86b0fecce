"""The 232 prosody features of CREMA-D clips, against Praat through parselmouth and NumPy."""

import numpy as np
import parselmouth
from parselmouth.praat import call

from affectflow.config.views import ProsodyView
from affectflow.features.prosody import (
    Extractor,
    compute_intensity,
    compute_mel_bands,
    estimate_pitch,
)
from affectflow.media.audio import SAMPLE_RATE, read_audio
from mocap import compute_numpy_functionals
from timing import build_parser, measure_time, print_speedup


def compute_praat_tracks(clip):
    waveform = parselmouth.Sound(clip.astype(float), SAMPLE_RATE)
    bands = call(call(waveform, "To MelFilter...", 0.05, 0.025, 100, 100, 0), "To Matrix").values
    return (
        waveform.to_pitch_ac(0.025, 30),
        waveform.to_intensity(100, 0.025, False).values[0],
        bands,
    )


def compute_baseline(raw_pitch, energy, bands):
    f0 = raw_pitch.smooth(10).interpolate().selected_array["frequency"]
    tracks = [track for track in (f0[f0 > 0], energy, *bands) if len(track) > 3]
    return np.ravel(
        [compute_numpy_functionals(np.linspace(0, 1, len(track)), track) for track in tracks]
    )


def print_agreement(clips, tracks):
    pitch_matches, errors_db = [], []
    for clip, (raw_pitch, energy, bands) in zip(clips, tracks, strict=True):
        # If a clip is a whole number of frames long, rounding decides Praat's frame count.
        if len(f0 := estimate_pitch(clip)) == raw_pitch.n_frames and len(
            compute_intensity(clip)
        ) == len(energy):
            pitch_matches += list(
                np.isclose(np.nan_to_num(f0), raw_pitch.selected_array["frequency"], 0.01)
            )
            errors_db += list(compute_intensity(clip) - energy.clip(-20))
            errors_db += list((compute_mel_bands(clip) - bands.T).ravel())
    print(
        f"voicing equal and pitch within 1% in {np.mean(pitch_matches):.2%} "
        f"of {len(pitch_matches)} frames"
    )
    print(f"energy and bands: 99.9% within {np.quantile(np.abs(errors_db), 0.999):.3f} dB")


def main():
    files = sorted((build_parser(__doc__).parse_args().data / "crema-d").rglob("*.wav"))[::16]
    clips = [read_audio(file) for file in files]
    with measure_time() as baseline:
        tracks = [compute_praat_tracks(clip) for clip in clips]
        for clip_tracks in tracks:
            compute_baseline(*clip_tracks)
    with measure_time() as timing:
        Extractor(ProsodyView()).describe(clips)
    print_speedup(
        f"prosody, {sum(map(len, clips)) / SAMPLE_RATE:.0f} s in {len(clips)} clips",
        baseline,
        timing,
    )
    print_agreement(clips, tracks)


if __name__ == "__main__":
    main()
