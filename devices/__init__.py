"""Rig profiles: the hardware that the aid runs on."""
