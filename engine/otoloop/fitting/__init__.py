"""Fittings: audiograms, prescription rules, the compressor and its test box."""
