"""Heads with hearing-aid microphones, and rooms around them, for making scenes."""
