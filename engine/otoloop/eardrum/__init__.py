"""From a receiver's signal to the sound at the eardrum, and the corrections that follow from it."""

from otoloop.eardrum.sound import Eardrum, aided, unaided

__all__ = ["Eardrum", "aided", "unaided"]
