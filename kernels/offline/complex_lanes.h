/* A complex number for each of LANES frequencies. The matrices of separation are too small to
 * vectorise, but every frequency does the same work. */
#include <float.h>

#ifndef E_STEP_REAL
#define E_STEP_REAL float
#endif
typedef E_STEP_REAL scalar;

typedef struct {
    vec re, im;
} cvec;

ROUTINE vec vec_neg(vec x) { return vec_mul(x, vec_splat(-1)); }
ROUTINE cvec c_real(vec x) { return (cvec){x, vec_splat(0)}; }
ROUTINE cvec c_zero(void) { return c_real(vec_splat(0)); }
ROUTINE cvec c_conj(cvec x) { return (cvec){x.re, vec_neg(x.im)}; }
ROUTINE cvec c_neg(cvec x) { return (cvec){vec_neg(x.re), vec_neg(x.im)}; }
ROUTINE cvec c_add(cvec a, cvec b) { return (cvec){vec_add(a.re, b.re), vec_add(a.im, b.im)}; }
ROUTINE cvec c_sub(cvec a, cvec b) { return c_add(a, c_neg(b)); }
ROUTINE cvec c_scale(cvec a, vec b) { return (cvec){vec_mul(a.re, b), vec_mul(a.im, b)}; }

/* a b + c */
ROUTINE cvec c_fma(cvec a, cvec b, cvec c) {
    return (cvec){vec_fma(a.re, b.re, vec_fma(vec_neg(a.im), b.im, c.re)),
                  vec_fma(a.re, b.im, vec_fma(a.im, b.re, c.im))};
}

/* The real part of a conj(b), plus c. */
ROUTINE vec c_inner(cvec a, cvec b, vec c) { return vec_fma(a.re, b.re, vec_fma(a.im, b.im, c)); }

/* Some frequencies of arrays whose last axis is frequency. */
typedef struct {
    size_t first, bins;
} bin_block;

ROUTINE scalar *real_row(bin_block at, void *array, int row) {
    return (scalar *)array + row * at.bins + at.first;
}

/* `count` rows from `row` on. In memory, real and imaginary parts alternate. */
ROUTINE void c_read(bin_block at, const void *array, int row, int count, cvec *to) {
    for (int k = 0; k < count; k++) {
        const scalar *from = (const scalar *)array + 2 * ((row + k) * at.bins + at.first);
        scalar re[LANES], im[LANES];
        for (int lane = 0; lane < LANES; lane++)
            re[lane] = from[2 * lane], im[lane] = from[2 * lane + 1];
        to[k] = (cvec){vec_load(re), vec_load(im)};
    }
}

ROUTINE void c_write(bin_block at, void *array, int row, int count, const cvec *from) {
    for (int k = 0; k < count; k++) {
        scalar *to = (scalar *)array + 2 * ((row + k) * at.bins + at.first), re[LANES], im[LANES];
        vec_store(re, from[k].re);
        vec_store(im, from[k].im);
        for (int lane = 0; lane < LANES; lane++)
            to[2 * lane] = re[lane], to[2 * lane + 1] = im[lane];
    }
}

/* The sum of a[k] b[k * step]. Two sums, because each product waits for the one before. */
ROUTINE cvec c_dot(const cvec *a, const cvec *b, int step, int count) {
    cvec by_real = c_zero(), by_imaginary = c_zero();
    for (int k = 0; k < count; k++, b += step) {
        by_real.re = vec_fma(a[k].re, b->re, by_real.re);
        by_real.im = vec_fma(a[k].re, b->im, by_real.im);
        by_imaginary.re = vec_fma(vec_neg(a[k].im), b->im, by_imaginary.re);
        by_imaginary.im = vec_fma(a[k].im, b->re, by_imaginary.im);
    }
    return c_add(by_real, by_imaginary);
}

/* Inverts a positive definite matrix from its lower triangle, and returns its determinant. */
ROUTINE vec c_invert(cvec *matrix, int size, cvec *column) {
    const scalar epsilon = sizeof(scalar) == sizeof(float) ? FLT_EPSILON : (scalar)DBL_EPSILON;
    vec determinant = vec_splat(1);
    for (int i = 0; i < size; i++) /* or rounding could make a nearly singular one indefinite */
        matrix[i * size + i] = c_scale(matrix[i * size + i], vec_splat(1 + 16 * epsilon));
    for (int k = 0; k < size; k++) {
        for (int i = 0; i < size; i++)
            column[i] = i >= k ? matrix[i * size + k] : c_conj(matrix[k * size + i]);
        determinant = vec_mul(determinant, column[k].re);
        const vec reciprocal = vec_div(vec_splat(1), column[k].re);
        for (int i = 0; i < size; i++) {
            cvec *row = matrix + i * size;
            const cvec scaled = c_scale(column[i], reciprocal);
            for (int j = 0; j <= i; j++)
                row[j] = i == k ? c_scale(c_conj(column[j]), reciprocal)
                                : c_fma(c_neg(scaled), c_conj(column[j]), row[j]);
            if (i > k)
                row[k] = scaled;
        }
        matrix[k * size + k] = c_real(vec_neg(reciprocal));
    }
    for (int i = 0; i < size; i++) {
        for (int j = 0; j < i; j++) {
            matrix[i * size + j] = c_neg(matrix[i * size + j]);
            matrix[j * size + i] = c_conj(matrix[i * size + j]);
        }
        matrix[i * size + i] = c_real(vec_neg(matrix[i * size + i].re));
    }
    return determinant;
}
