#include <stdlib.h>

#include "common.h"

enum { CACHE_LINE = 64, PAGE = 4096 };

/* Aligned by hand because aligned_alloc is missing on Windows. */
void *oto_allocate(size_t bytes) {
    unsigned char *block = calloc(bytes + CACHE_LINE, 1);
    if (!block)
        return NULL;
    for (size_t at = 0; at < bytes + CACHE_LINE; at += PAGE)
        ((volatile unsigned char *)block)[at] = 0; /* so that the audio thread never faults */
    unsigned char offset = (unsigned char)(CACHE_LINE - (uintptr_t)block % CACHE_LINE);
    block[offset - 1] = offset;
    return block + offset;
}

void oto_destroy(void *part) {
    unsigned char *aligned = part;
    if (aligned)
        free(aligned - aligned[-1]);
}
