"""Sounds as they come out of an aid that has no feedback: stimuli for listening tests."""

from otoloop.stimuli.batch import Stimulus, process, process_array

__all__ = ["Stimulus", "process", "process_array"]
