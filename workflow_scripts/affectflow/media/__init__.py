"""Decoding of audio and video, and voice activity detection."""
