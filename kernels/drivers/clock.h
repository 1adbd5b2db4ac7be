#pragma once
#include <stdint.h>

/* A monotonic clock that is safe to read on the audio thread. */
int64_t oto_clock_ns(void);
