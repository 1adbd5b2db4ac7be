/* A lock-free queue of fixed-size items, from one thread to one other. */
#pragma once
#include <stdatomic.h>

#include "common.h"

typedef struct {
    unsigned char *items;
    size_t item_bytes, capacity;
    _Atomic uint64_t written, read;
} oto_ring;

static inline void oto_ring_init(oto_ring *ring, void *items, size_t item_bytes, size_t capacity) {
    ring->items = items;
    ring->item_bytes = item_bytes;
    ring->capacity = capacity;
    atomic_init(&ring->written, 0);
    atomic_init(&ring->read, 0);
}

static inline size_t oto_ring_count(oto_ring *ring) {
    return (size_t)(atomic_load_explicit(&ring->written, memory_order_acquire) -
                    atomic_load_explicit(&ring->read, memory_order_acquire));
}

/* Writes all of the items, which the reader then sees together, or none. */
bool oto_ring_write(oto_ring *ring, const void *items, size_t count);
/* Copies up to `count` of the oldest items and returns how many; `drop` then removes them. */
size_t oto_ring_peek(oto_ring *ring, void *items, size_t count);
void oto_ring_drop(oto_ring *ring, size_t count);
