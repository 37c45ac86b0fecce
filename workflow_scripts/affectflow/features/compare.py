"""The `compare` view: five functionals of ComParE's 65 low-level descriptors and their deltas.

openSMILE's stock configuration computes 6,373 functionals even when only descriptors are requested,
and needs a second pass for the deltas. This one includes only the stock descriptor file.
"""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from opensmile.core.lib import OpenSMILE

from affectflow.config.views import CompareView
from affectflow.features.base import Chunk, Features
from affectflow.features.functionals import compute_deltas, compute_five_functionals
from affectflow.features.smile import open_smile, process_clip, read_stock_config
from affectflow.media.audio import SAMPLE_RATE, validate_clip

SPECTRAL_NAMES = (
    *(f"RollOff{percent}.0" for percent in (25, 50, 75, 90)),
    *("Flux", "Centroid", "Entropy", "Variance", "Skewness", "Kurtosis", "Slope"),
)
# In openSMILE's order. Querying `opensmile.Smile` for them fails if its path is not ASCII.
NAMES = (
    *("F0final_sma", "voicingFinalUnclipped_sma", "jitterLocal_sma", "jitterDDP_sma"),
    *("shimmerLocal_sma", "logHNR_sma", "audspec_lengthL1norm_sma"),
    *("audspecRasta_lengthL1norm_sma", "pcm_RMSenergy_sma", "pcm_zcr_sma"),
    *(f"audSpec_Rfilt_sma[{band}]" for band in range(26)),
    *("pcm_fftMag_fband250-650_sma", "pcm_fftMag_fband1000-4000_sma"),
    *(f"pcm_fftMag_spectral{name}_sma" for name in SPECTRAL_NAMES),
    *("pcm_fftMag_psySharpness_sma", "pcm_fftMag_spectralHarmonicity_sma"),
    *(f"mfcc_sma[{order}]" for order in range(1, 15)),
)
DELTA_NAMES = tuple(f"{name}_de" for name in NAMES)
# Pitch, voicing, two jitters, shimmer and the harmonics-to-noise ratio come first.
VOICING_COUNT = 6
HOP = SAMPLE_RATE // 100
HTK_HEADER_BYTES = 12

# File sinks are faster than openSMILE's callback, which would enter Python for every frame.
SINKS = """
[componentInstances:cComponentManager]
instance[descriptors].type = cHtkSink
instance[deltas].type = cHtkSink
[descriptors:cHtkSink]
reader.dmLevel = is13_lld_nzsmo;is13_lldA_smo;is13_lldB_smo
filename = SCRATCH/descriptors
[deltas:cHtkSink]
reader.dmLevel = is13_lldA_smo_de;is13_lldB_smo_de
filename = SCRATCH/deltas
"""


class Extractor:
    """Extractor of the 650 acoustic features of Zhang et al., with openSMILE's ComParE 2016 set.

    Parameters
    ----------
    settings : CompareView
    weights : None
        Unused. All extractors share this signature.

    Examples
    --------
    >>> [features] = Extractor(CompareView()).describe([read_audio("talk.wav")])
    >>> features.values.shape
    (650,)
    """

    def __init__(self, settings: CompareView, weights: Path | None = None) -> None:
        pass

    def describe(self, clips: Sequence[np.ndarray]) -> list[Features]:
        """Compute the minimum, maximum, range, mean and variance of each descriptor and delta.

        Parameters
        ----------
        clips : sequence of ndarray of shape (n_samples,)
            Mono float samples at 16 kHz, of 0.1 s or more. Others raise `InputError`.

        Returns
        -------
        list of Features
            For each clip, 650 `names` of the form `<descriptor>__<functional>`, and their `values`.
        """
        with open_smile(_build_config()) as session:
            return [_summarise_frames(*_compute_frames(validate_clip(c), *session)) for c in clips]

    def describe_windows(self, chunk: Chunk) -> list[Features]:
        with open_smile(_build_config()) as session:
            tracks = _compute_frames(chunk.waveform, *session)
        windows = (chunk.slice_frames(track, HOP) for track in tracks)
        return list(map(_summarise_frames, *windows, strict=True))


def _build_config() -> str:
    unused = "is13_(deNz|f0sel|def0sel)"
    return read_stock_config("compare/ComParE_2016_core.lld.conf.inc", unused) + SINKS


def _compute_frames(clip: np.ndarray, smile: OpenSMILE, scratch: Path) -> tuple[np.ndarray, ...]:
    """Return the 65 descriptors and the stock deltas of the last 59, with a row for each frame."""
    process_clip(smile, clip)
    # Resetting closes both files, and opens new ones under the same names.
    paths = [(scratch / name).rename(scratch / f"{name}.htk") for name in ("descriptors", "deltas")]
    smile.reset()
    descriptors = _read_htk(paths[0], len(NAMES))
    # The stock output ends with the voicing deltas, two frames after the descriptors end.
    return descriptors, _read_htk(paths[1], len(NAMES) - VOICING_COUNT)[: len(descriptors) + 2]


def _read_htk(path: Path, width: int) -> np.ndarray:
    content = path.read_bytes()
    path.unlink()  # Overwriting the file would make some file systems flush.
    count = int.from_bytes(content[:4], "big")
    if len(content) != HTK_HEADER_BYTES + 4 * count * width or not count:
        raise OSError(f"openSMILE could not write its frames to {path}. Is the disk full?")
    return np.frombuffer(content, ">f4", offset=HTK_HEADER_BYTES).reshape(count, width).astype("f4")


def _summarise_frames(descriptors: np.ndarray, stock_deltas: np.ndarray) -> Features:
    # openSMILE divides the voicing deltas by a sum that grows along the clip. These have a fixed
    # divisor, and treat unvoiced frames, which are 0, as missing.
    voicing = descriptors[:, :VOICING_COUNT]
    voicing_deltas = compute_deltas(np.where(voicing == 0, np.nan, voicing))
    static = compute_five_functionals(NAMES, descriptors)
    voiced = compute_five_functionals(DELTA_NAMES[:VOICING_COUNT], voicing_deltas)
    stock = compute_five_functionals(DELTA_NAMES[VOICING_COUNT:], stock_deltas)
    np.nan_to_num(voiced.values, copy=False)  # Without voiced frames, the voicing deltas are 0.
    names = static.names + voiced.names + stock.names
    return Features(names, np.concatenate([static.values, voiced.values, stock.values]))
