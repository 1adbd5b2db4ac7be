"""Ships otoloop_plugin.h, for stages and cancellers written in C."""
