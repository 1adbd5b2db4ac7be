/* What the sparse coders spend their time on: sums of the Gram matrix's rows, and their peaks. */

enum { GRAM_VECS = 8 }; /* sums that stay in registers; they divide OTO_GRAM_BLOCK */

ROUTINE int whole_blocks(int count) {
    return (count + OTO_GRAM_BLOCK - 1) / OTO_GRAM_BLOCK * OTO_GRAM_BLOCK;
}

ROUTINE const float *gram_row(const oto_coding *coding, int atom) {
    return coding->gram + (size_t)atom * (size_t)coding->stride;
}

/* The largest magnitude in each lane, and in all. */
typedef struct {
    float lanes[LANES], top;
} row_peaks;

/* total += the sum of weights[i] * gram[chosen[i]] */
ROUTINE row_peaks add_rows(const oto_coding *coding, float *total, const int *chosen,
                           const float *weights, int count) {
    const int width = whole_blocks(coding->atoms), tile = GRAM_VECS * LANES;
    vec highest = vec_splat(0);
    for (int done = 0; done < width; done += tile) {
        /* Successive calls run in opposite directions, to start on what is still in the cache. */
        const int at = count % 2 ? done : width - tile - done;
        vec sums[GRAM_VECS];
        for (int v = 0; v < GRAM_VECS; v++)
            sums[v] = vec_load(total + at + v * LANES);
        for (int i = 0; i < count; i++) {
            const float *row = gram_row(coding, chosen[i]) + at;
            for (int v = 0; v < GRAM_VECS; v++)
                sums[v] = vec_fma(vec_splat(weights[i]), vec_load(row + v * LANES), sums[v]);
        }
        for (int v = 0; v < GRAM_VECS; v++) {
            vec_store(total + at + v * LANES, sums[v]);
            highest = vec_max(highest, vec_max(sums[v], vec_neg(sums[v])));
        }
    }
    row_peaks peaks = {.top = 0};
    vec_store(peaks.lanes, highest);
    for (int lane = 0; lane < LANES; lane++)
        peaks.top = oto_max(peaks.lanes[lane], peaks.top);
    return peaks;
}

/* Lists the places within `slack` of the top, and counts them. `found` needs room for one more. */
ROUTINE int find_peaks(const oto_coding *coding, const float *values, const row_peaks *peaks,
                       float slack, int *found) {
    const float bound = peaks->top - slack;
    const int atoms = coding->atoms;
    int lanes[LANES + 1], reaching = 0, count = 0;
    for (int lane = 0; lane < LANES; lane++) { /* with no branch to mispredict */
        lanes[reaching] = lane;
        reaching += peaks->lanes[lane] >= bound;
    }
    for (int k = 0; k < reaching; k++)
        for (int at = lanes[k]; at < atoms; at += LANES) {
            found[count] = at;
            count += fabsf(values[at]) >= bound;
        }
    return count;
}

/* Zeroed rows of whole blocks, with room for as many integers in each. */
ROUTINE float *allocate_blocks(int rows, int width) {
    return oto_allocate((size_t)rows * (size_t)width * sizeof(float));
}
