"""Crosstalk suppression for recordings with one microphone channel for each speaker.

Levels alone cannot attribute speech, since gains differ and speakers overlap. So the coupling from
each other channel is estimated in blocks where only its speaker is active, and speech is kept
where it is well above the predicted crosstalk. The thresholds were designed on conversations mixed
from RAVDESS's actors 1 to 12 (`benchmarks/channels.py --corpus design`).
"""

from collections.abc import Iterable
from itertools import count, pairwise, takewhile
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft
from scipy.ndimage import maximum_filter1d

from affectflow.errors import UnusableError
from affectflow.media.audio import SAMPLE_RATE, cut_clips, stream_channels
from affectflow.media.vad import FRAME_SAMPLES

# A block is about 1 s: long enough to estimate a delay, and short enough to hold one speaker.
BLOCK_FRAMES = 32
BLOCK_SAMPLES = BLOCK_FRAMES * FRAME_SAMPLES
BATCH_SECONDS = 16 * BLOCK_SAMPLES / SAMPLE_RATE
MIN_HZ, MAX_HZ, BAND_COUNT = 150, 4000, 24
BAND_EDGES_HZ = np.geomspace(MIN_HZ, MAX_HZ, BAND_COUNT + 1)
BAND_EDGES = np.rint(BAND_EDGES_HZ * 2 * FRAME_SAMPLES / SAMPLE_RATE).astype(int)
# Far below the quantisation noise of 16-bit audio, so it affects only digital silence.
POWER_FLOOR = 1e-10
# Two channels share a voice in a block with this GCC-PHAT peak, speech and level correlation.
MIN_COHERENCE, MIN_SPEECH_FRAMES, MIN_CORRELATION = 0.12, 6, 0.4
# Two speakers differ by at least this in inter-channel level difference, and in delay (20 cm).
MIN_SEPARATION_DB, MIN_SEPARATION_SAMPLES = 8, 10
# Level differences at which the evidence for a voice's channel saturates, and is inconclusive.
CONCLUSIVE_DB, INCONCLUSIVE_DB = 15, 4
# The longest propagation delay within a room, in samples. A longer one is equipment latency.
MAX_ACOUSTIC_DELAY = SAMPLE_RATE // 50
# Reverberation: the power's decay factor per frame, and the length of the tail.
REVERB_DECAY, REVERB_FRAMES = 0.5, 10
# Target speech exceeds crosstalk plus noise by this ratio in enough bands, with enough power.
MIN_POWER_RATIO, MIN_BANDS, MIN_POWER_FRACTION = 4, 3, 0.2
# Widths of the dilation of the target-speech mask and of the crosstalk mask.
TARGET_DILATION_FRAMES, CROSSTALK_DILATION_FRAMES = 5, 15


class _ChannelAnalysis(NamedTuple):
    powers: np.ndarray  # (n_channels, n_vad_frames, n_bands), padded to whole blocks
    coherence: np.ndarray  # (n_channels, n_blocks): GCC-PHAT peak with the target, from 0 to 1
    delays: np.ndarray  # (n_channels, n_blocks): samples by which the target channel lags
    noise: np.ndarray  # (n_channels, n_bands): noise power per frame


class _SharedBlocks(NamedTuple):
    """The blocks in which the target channel and another hold the same voice."""

    ratios_db: np.ndarray  # (n_blocks, n_bands): the target's power over the other's
    delays: np.ndarray

    def select_blocks(self, mask: np.ndarray) -> _SharedBlocks:
        return _SharedBlocks(self.ratios_db[mask], self.delays[mask])

    @property
    def gains_db(self) -> np.ndarray:
        return np.median(self.ratios_db, axis=1)

    @property
    def delay(self) -> float:
        return float(np.median(self.delays))

    @property
    def precedence(self) -> float:
        """From 1 if the voice always arrives first in the target channel, to -1 if never."""
        return float(np.mean(-np.sign(self.delays) * (np.abs(self.delays) < MAX_ACOUSTIC_DELAY)))


def suppress_crosstalk(probabilities: np.ndarray, file: str, channel: int) -> np.ndarray:
    """Return the VAD `probabilities` of `channel` (from 1), with 0 in frames of only crosstalk."""
    target = channel - 1
    analysis = _analyse_channels(stream_channels(file), target)
    powers, noise = analysis.powers[target], analysis.noise
    speech_mask = np.pad(probabilities > 0.5, (0, len(powers) - len(probabilities)))
    crosstalk, ambiguous_count = np.zeros_like(powers), 0
    for other in sorted(set(range(len(noise))) - {target}):
        blocks = _find_shared_blocks(analysis, speech_mask, target, other)
        if not len(blocks.delays):
            continue
        noise_ratio_db = float(np.median(10 * np.log10(noise[target] / noise[other])))
        if (leakage := _select_crosstalk_blocks(blocks, noise_ratio_db)) is None:
            ambiguous_count += 1
        elif len(leakage.delays):
            delayed = np.roll(analysis.powers[other], round(leakage.delay / FRAME_SAMPLES), axis=0)
            crosstalk += 10 ** (np.median(leakage.ratios_db, axis=0) / 10) * _add_decay(delayed)
    if 0 < ambiguous_count == len(noise) - 1:
        raise UnusableError(
            "its channels hold the same voices about equally loud, so they do not tell who speaks;"
            " give no `channel` to hear the file as one"
        )
    crosstalk_mask = _detect_crosstalk(powers, crosstalk, noise[target])[: len(probabilities)]
    return np.where(crosstalk_mask, 0, probabilities)


def _analyse_channels(stream: Iterable[np.ndarray], target: int) -> _ChannelAnalysis:
    """Compare each channel of a `(n_samples, n_channels)` stream with channel `target`, from 0."""
    parts, sample_count = [], 0
    for batch in takewhile(len, cut_clips(stream, pairwise(count(0, BATCH_SECONDS)))):
        sample_count += len(batch)
        waveforms = np.pad(batch.T, [(0, 0), (0, -len(batch) % BLOCK_SAMPLES)])
        parts.append((_compute_band_powers(waveforms), *_compute_gcc_phat(waveforms, target)))
    powers, coherence, delays = (np.concatenate(part, axis=1) for part in zip(*parts, strict=True))
    # Averaged over 8 frames (0.25 s), the quietest 5% of stationary noise has half its power.
    unpadded = powers[:, : max(sample_count // FRAME_SAMPLES // 8, 1) * 8]
    smoothed = unpadded.reshape(len(powers), -1, 8, BAND_COUNT).mean(axis=2)
    return _ChannelAnalysis(powers, coherence, delays, 2 * np.quantile(smoothed, 0.05, axis=1))


def _compute_band_powers(waveforms: np.ndarray) -> np.ndarray:
    padded = np.pad(waveforms, [(0, 0), (FRAME_SAMPLES // 2, FRAME_SAMPLES // 2)], "reflect")
    frames = sliding_window_view(padded, 2 * FRAME_SAMPLES, axis=1)[:, ::FRAME_SAMPLES]
    powers = np.abs(_compute_spectra(frames)[..., : BAND_EDGES[-1]]) ** 2
    return np.add.reduceat(powers, BAND_EDGES[:-1], axis=2) + POWER_FLOOR


def _compute_gcc_phat(waveforms: np.ndarray, target: int) -> tuple[np.ndarray, np.ndarray]:
    """Return each block's GCC-PHAT peak and its lag (Knapp and Carter), in either polarity."""
    spectra = _compute_spectra(waveforms.reshape(len(waveforms), -1, BLOCK_SAMPLES))
    frequencies, half = fft.rfftfreq(BLOCK_SAMPLES, 1 / SAMPLE_RATE), BLOCK_SAMPLES // 2
    band_mask = (frequencies > MIN_HZ) & (frequencies < MAX_HZ)
    phases = band_mask * spectra / (np.abs(spectra) + POWER_FLOOR)
    correlation = np.abs(fft.irfft(phases[target] * phases.conj())) / band_mask.mean()
    return correlation.max(axis=2), (correlation.argmax(axis=2) + half) % BLOCK_SAMPLES - half


def _compute_spectra(frames: np.ndarray) -> np.ndarray:
    return fft.rfft(frames * np.hanning(frames.shape[-1]).astype(np.float32))


def _find_shared_blocks(
    analysis: _ChannelAnalysis, speech_mask: np.ndarray, target: int, other: int
) -> _SharedBlocks:
    by_block = speech_mask.reshape(-1, BLOCK_FRAMES)
    mask = (analysis.coherence[other] > MIN_COHERENCE) & (by_block.sum(axis=1) >= MIN_SPEECH_FRAMES)
    delays = analysis.delays[other, mask]
    frames = np.arange(by_block.size).reshape(by_block.shape)[mask]
    lags = np.rint(delays / FRAME_SAMPLES).astype(int)[:, None]
    other_frames = (frames - lags).clip(0, by_block.size - 1)
    x, y = analysis.powers[target, frames], analysis.powers[other, other_frames]
    blocks = _SharedBlocks(10 * np.log10(x.sum(axis=1) / y.sum(axis=1)), delays)
    # Shared stationary noise is coherent too, but only speech rises above it in both channels.
    snr = np.array([x, y]) / (MIN_POWER_RATIO * analysis.noise[[target, other], None, None])
    x, y = (levels - levels.mean(axis=1, keepdims=True) for levels in np.log(np.maximum(snr, 1)))
    xy, xx, yy = ((a * b).sum(axis=(1, 2)) for a, b in ((x, y), (x, x), (y, y)))
    is_audible = (snr > 1).all(axis=0).sum(axis=(1, 2)) >= BLOCK_FRAMES
    return blocks.select_blocks((xy > MIN_CORRELATION * np.sqrt(xx * yy)) & is_audible)


def _select_crosstalk_blocks(blocks: _SharedBlocks, noise_ratio_db: float) -> _SharedBlocks | None:
    """Return the `blocks` in which the other channel's speaker is active, or None if ambiguous.

    `noise_ratio_db`, the target's noise floor over the other's, estimates their relative gain.
    """
    is_low = blocks.gains_db < (blocks.gains_db.min() + blocks.gains_db.max()) / 2
    low, high = blocks.select_blocks(is_low), blocks.select_blocks(~is_low)
    if is_low.any():
        low_db, high_db = np.median(low.gains_db), np.median(high.gains_db)
        if high_db - low_db > MIN_SEPARATION_DB:
            # Two clusters are two speakers, unless one channel is louder in both at the same
            # delay. That is one speaker whose distance or gain changed.
            is_one_sided = low_db > INCONCLUSIVE_DB or high_db < -INCONCLUSIVE_DB
            delay_tolerance = min(abs(low.delay), MIN_SEPARATION_SAMPLES)
            if not (is_one_sided and abs(low.delay - high.delay) < delay_tolerance):
                return low
            blocks = high
    # A single speaker is nearer to the microphone with the higher level, SNR and precedence.
    gain_db = np.median(blocks.gains_db)
    cues_db = np.array([gain_db, gain_db - noise_ratio_db])
    if np.abs(cues_db).max() < INCONCLUSIVE_DB and abs(blocks.precedence) < 0.8:
        return None
    proximity = np.dot([*np.clip(cues_db / CONCLUSIVE_DB, -1, 1), blocks.precedence], [1, 0.8, 0.8])
    return blocks.select_blocks(np.full(len(blocks.delays), proximity < 0))


def _add_decay(powers: np.ndarray) -> np.ndarray:
    """Dilate `powers` by one frame, and extend them with an exponential reverberation tail."""
    dilated = maximum_filter1d(powers, 3, axis=0)
    envelope = dilated.copy()
    for lag in range(1, REVERB_FRAMES):
        np.maximum(envelope[lag:], REVERB_DECAY**lag * dilated[:-lag], out=envelope[lag:])
    return envelope


def _detect_crosstalk(powers: np.ndarray, crosstalk: np.ndarray, noise: np.ndarray) -> np.ndarray:
    """Return a mask of the frames with audible crosstalk and no target speech."""
    band_mask = powers > MIN_POWER_RATIO * (crosstalk + noise)
    is_target = band_mask.sum(axis=1) >= MIN_BANDS
    is_target &= (powers * band_mask).sum(axis=1) > MIN_POWER_FRACTION * powers.sum(axis=1)
    is_audible = (crosstalk > MIN_POWER_RATIO * noise).any(axis=1)
    is_target = maximum_filter1d(is_target, TARGET_DILATION_FRAMES)
    return maximum_filter1d(is_audible, CROSSTALK_DILATION_FRAMES) & ~is_target
