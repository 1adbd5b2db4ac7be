#include "ring.h"

static size_t smaller(size_t a, size_t b) { return a < b ? a : b; }

bool oto_ring_write(oto_ring *ring, const void *items, size_t count) {
    if (count > ring->capacity - oto_ring_count(ring))
        return false;
    uint64_t written = atomic_load_explicit(&ring->written, memory_order_relaxed);
    size_t at = (size_t)(written % ring->capacity), size = ring->item_bytes;
    size_t before_wrap = smaller(count, ring->capacity - at);
    memcpy(ring->items + at * size, items, before_wrap * size);
    memcpy(ring->items, (const char *)items + before_wrap * size, (count - before_wrap) * size);
    atomic_store_explicit(&ring->written, written + count, memory_order_release);
    return true;
}

size_t oto_ring_peek(oto_ring *ring, void *items, size_t count) {
    count = smaller(count, oto_ring_count(ring));
    uint64_t read = atomic_load_explicit(&ring->read, memory_order_relaxed);
    size_t at = (size_t)(read % ring->capacity), size = ring->item_bytes;
    size_t before_wrap = smaller(count, ring->capacity - at);
    memcpy(items, ring->items + at * size, before_wrap * size);
    memcpy((char *)items + before_wrap * size, ring->items, (count - before_wrap) * size);
    return count;
}

void oto_ring_drop(oto_ring *ring, size_t count) {
    atomic_fetch_add_explicit(&ring->read, count, memory_order_release);
}
