/* A neural network's layers, which also serve as transforms. */
#include "elementary.h"

/* Works through the columns from `at` on, in tiles whose sums stay in registers. */
#define DENSE_TILES(ROWS, VECS)                                                                    \
    for (; at + (VECS) * LANES <= outputs; at += (VECS) * LANES) {                                 \
        vec sums[ROWS][VECS];                                                                      \
        for (int r = 0; r < (ROWS); r++)                                                           \
            for (int v = 0; v < (VECS); v++)                                                       \
                sums[r][v] = vec_load(out + r * outputs + at + v * LANES);                         \
        const float *column = weights + at;                                                        \
        for (int k = 0; k < inputs; k++, column += outputs)                                        \
            for (int r = 0; r < (ROWS); r++)                                                       \
                for (int v = 0; v < (VECS); v++)                                                   \
                    sums[r][v] = vec_fma(vec_splat(in[r * inputs + k]),                            \
                                         vec_load(column + v * LANES), sums[r][v]);                \
        for (int r = 0; r < (ROWS); r++)                                                           \
            for (int v = 0; v < (VECS); v++)                                                       \
                vec_store(out + r * outputs + at + v * LANES, sums[r][v]);                         \
    }

ROUTINE void dense(float *out, const float *in, const float *weights, int rows, int inputs,
                   int outputs) {
    while (rows) {
        const int taken = rows >= 4 ? 4 : rows >= 2 ? 2 : 1;
        int at = 0;
        if (taken == 4) {
            DENSE_TILES(4, 3)
            DENSE_TILES(4, 2)
            DENSE_TILES(4, 1)
        } else if (taken == 2) {
            DENSE_TILES(2, 4)
            DENSE_TILES(2, 1)
        } else {
            DENSE_TILES(1, 8)
            DENSE_TILES(1, 2)
            DENSE_TILES(1, 1)
        }
        rows -= taken, out += taken * outputs, in += taken * inputs;
    }
}

ROUTINE float decayed(float x) { return fast_exp2(oto_clamp(x, -20, 20) * -1.44269504f); }

/* With sigmoid(x) = 1 / (1 + e^−x), and tanh likewise, over common denominators. */
ROUTINE void lstm(float *restrict hidden, float *restrict cell, const float *restrict gates,
                  int rows, int size) {
    for (int row = 0; row < rows; row++, hidden += size, cell += size, gates += 4 * size) {
        for (int i = 0; i < size; i++) {
            const float news = decayed(2 * gates[2 * size + i]);
            const float sum = cell[i] / (1 + decayed(gates[size + i])) +
                              (1 - news) / ((1 + news) * (1 + decayed(gates[i])));
            cell[i] =
                oto_clamp(sum, -100, 100); /* or hours of one sound would take hours to fade */
        }
        for (int i = 0; i < size; i++) {
            const float kept = decayed(2 * cell[i]);
            hidden[i] = (1 - kept) / ((1 + kept) * (1 + decayed(gates[3 * size + i])));
        }
    }
}
