/* An engine as the package builds it. transcript.py writes `make`. */
#pragma once
#include <stdio.h>
#include <stdlib.h>

#include "include/otoloop.h"

typedef struct {
    oto_canceller *cancellers[OTO_MAX_CHANNELS];
    oto_stage *stages[OTO_MAX_STAGES];
    oto_chain *chain;
    oto_engine *engine;
} oto_parts;

extern const int CASES;
void make(const oto_vector *vector, int index, oto_parts *parts);

/* The floats stay for as long as the program runs. */
static inline const float *load(const char *name, size_t count) {
    static float pool[1 << 24], *spare = pool;
    FILE *file = fopen(name, "rb");
    if (!file || spare + count > pool + (1 << 24) || fread(spare, 4, count, file) != count)
        abort();
    fclose(file);
    spare += (count + 15) / 16 * 16;
    return spare - (count + 15) / 16 * 16;
}
