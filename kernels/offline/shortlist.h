/* The atoms that may be next in OMP, found in 16-bit integers. These multiply twice as fast as
 * floats, and a frame's rows of the Gram matrix stay in the first-level cache. */

enum { ROUNDED_UNIT = 32000, PAIR_ROWS = 4, PAIR_VECS = LANES >= 16 ? 4 : 2 };
enum { PANEL = PAIR_VECS * LANES, Q15_VECS = LANES >= 16 ? 4 : 8, Q15_TILE = 2 * LANES * Q15_VECS };

ROUTINE int16_t rounded(float x) { return (int16_t)(int32_t)(x + copysignf(0.5f, x)); }

ROUTINE void round_waveform(int16_t *restrict to, const float *restrict unit, int samples) {
    for (int n = 0; n < samples; n++)
        to[n] = rounded(ROUNDED_UNIT * unit[n]);
}

/* The correlations of rounded waveforms with the atoms from `first` on, PAIR_ROWS waveforms at a
 * time. */
ROUTINE void correlate_rounded(const oto_dictionary *self, int16_t *restrict out,
                               const int16_t *rows, int count, int first) {
    const int samples = self->padded_samples;
    for (int at = first; at < whole_blocks(self->atoms); at += PANEL)
        for (int top = 0; top < count; top += PAIR_ROWS) {
            const int16_t *panel = self->panels + (size_t)at * (size_t)samples;
            const int16_t *row = rows + (size_t)top * (size_t)samples;
            pair_sums sums[PAIR_ROWS][PAIR_VECS] = {0};
            for (int n = 0; n < samples; n += 2, panel += 2 * PANEL) {
                UNROLLED
                for (int k = 0; k < PAIR_ROWS * PAIR_VECS; k++) {
                    const int r = k / PAIR_VECS, v = k % PAIR_VECS;
                    sums[r][v] =
                        pairs_fma(row + r * samples + n, panel + 2 * v * LANES, sums[r][v]);
                }
            }
            int32_t totals[PAIR_ROWS][PANEL];
            memcpy(totals, sums, sizeof totals);
            for (int r = 0; r < PAIR_ROWS; r++)
                for (int m = 0; m < PANEL; m++)
                    out[(size_t)(top + r) * (size_t)self->stride + (size_t)(at + m)] =
                        (int16_t)((totals[r][m] + (1 << 14)) >> 15);
        }
}

ROUTINE bool round_dictionary(const oto_dictionary *self) {
    const size_t samples = (size_t)self->padded_samples, width = (size_t)whole_blocks(self->atoms);
    int16_t *rows = oto_allocate(width * samples * sizeof *rows);
    if (!rows)
        return false;
    for (size_t m = 0; m < width; m++) {
        int16_t *row = rows + m * samples;
        int16_t *column = self->panels + (m - m % PANEL) * samples + 2 * (m % PANEL);
        if (m < (size_t)self->atoms)
            round_waveform(row, self->single + m * (size_t)self->samples, self->samples);
        for (size_t n = 0; n < samples; n += 2)
            memcpy(column + n * PANEL, row + n, 2 * sizeof *row);
    }
    const size_t stride = (size_t)self->stride;
    for (size_t top = 0; top < width; top += OTO_GRAM_BLOCK) {
        int16_t *block = self->gram + top * stride;
        correlate_rounded(self, block, rows + top * samples, OTO_GRAM_BLOCK, (int)top);
        for (size_t m = top + OTO_GRAM_BLOCK; m < width; m++)
            for (size_t r = 0; r < OTO_GRAM_BLOCK; r += 4) {
                const int16_t *from = block + r * stride + m;
                const int16_t four[] = {from[0], from[stride], from[2 * stride], from[3 * stride]};
                memcpy(self->gram + m * stride + top + r, four, sizeof four);
            }
    }
    oto_destroy(rows);
    return true;
}

/* Lists the atoms whose correlation with the residual is within rounding of the largest, and counts
 * them. That is the sum of weights[i] * rows[i], whose terms may overflow, as the sum cannot. */
ROUTINE int shortlist(const oto_dictionary *self, const int16_t *const *rows,
                      const int16_t *weights, int count, int slack, int16_t *restrict sizes,
                      int *found) {
    const int width = whole_blocks(self->atoms);
    int16_t highest[Q15_TILE] = {0}, top = 0;
    for (int done = 0; done < width; done += Q15_TILE) {
        const int at = count % 2 ? done : width - Q15_TILE - done; /* as in add_rows */
        q15_sums sums[Q15_VECS]; /* only loops that are unrolled leave them in registers */
        UNROLLED
        for (int v = 0; v < Q15_VECS; v++)
            sums[v] = (q15_sums){0};
        for (int i = 0; i < count; i++) {
            const int16_t *row = rows[i] + at;
            UNROLLED
            for (int v = 0; v < Q15_VECS; v++)
                sums[v] = q15_fma(weights[i], row + 2 * LANES * v, sums[v]);
        }
        UNROLLED
        for (int v = 0; v < Q15_VECS; v++) {
            const q15_sums sum = sums[v];
            memcpy(sizes + at + 2 * LANES * v, &sum, sizeof sum);
        }
    }
    for (int16_t *tile = sizes; tile < sizes + width; tile += Q15_TILE)
        for (int m = 0; m < Q15_TILE; m++) {
            tile[m] = (int16_t)(tile[m] < 0 ? -tile[m] : tile[m]);
            highest[m] = tile[m] > highest[m] ? tile[m] : highest[m];
        }
    for (int m = 0; m < Q15_TILE; m++)
        top = highest[m] > top ? highest[m] : top;
    const int16_t bound = (int16_t)(top - slack);
    char reaches[Q15_TILE];
    for (int m = 0; m < Q15_TILE; m++)
        reaches[m] = highest[m] >= bound;
    int listed = 0;
    for (const char *lane = reaches, *end = reaches + Q15_TILE;
         (lane = memchr(lane, 1, (size_t)(end - lane))); lane++)
        for (int at = (int)(lane - reaches); at < self->atoms; at += Q15_TILE) {
            found[listed] = at;
            listed += sizes[at] >= bound;
        }
    return listed;
}
