"""Feedback paths: impulse responses from the receiver to the microphone, at true gain."""

from otoloop.paths.model import modelled_path
from otoloop.paths.reading import path_file, read_path, read_paths
from otoloop.paths.response import resample_path, stable_gain_db

__all__ = [
    "modelled_path",
    "path_file",
    "read_path",
    "read_paths",
    "resample_path",
    "stable_gain_db",
]
