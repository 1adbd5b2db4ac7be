/* The inner loops of the offline methods. None is for the audio thread. */
#pragma once
#include "otoloop.h"

/* ---- Separation. Arrays are C-ordered, with frequency as one more axis, the last. ---- */

typedef struct {
    int frames, sources, microphones, bins; /* `bins` is a multiple of OTO_HOP */
    /* Complex. An entry is a source at a microphone, and entries run source by source. */
    void *mixture;     /* [frame, microphone] */
    void *filters;     /* [frame, entry] */
    void *uncertainty; /* [frame, source, source]: what the filters' covariance adds to E[A^H A] */
    void *means;       /* [frame, source] */
    void *moments;     /* [frame, source, source]: E[s s^H] */
    void *drift;       /* [frame, entry]: each step's expected change; first, the prior mean */
    void *evolution;   /* [entry, entry]: each step's covariance */
    void *scatter;     /* [entry, entry]: the steps' second moments about the drift, summed */
    /* Real. */
    void *variances;    /* [source, frame] */
    void *gradients;    /* [source, frame]: (E|s|^2 - variance) / variance^2 */
    void *noise;        /* [frame] */
    void *errors;       /* [frame]: E|x - As|^2 */
    void *determinants; /* [frame] */
} oto_mixing;

/* Each works on bins [first, stop), which are multiples of OTO_HOP, and fails only for memory. */
typedef struct {
    /* Writes means, moments, gradients, errors, and the posterior precision's determinants. */
    bool (*infer_sources)(const oto_mixing *model, int first, int stop);
    /* Writes filters, uncertainty, scatter, and the determinants of the predicted covariance over
     * those of the filtered one. */
    bool (*smooth_filters)(const oto_mixing *model, int first, int stop);
} oto_e_steps;

/* ---- Sparse coding. Each coder fails only for memory. ---- */

enum { OTO_GRAM_BLOCK = 128 };

typedef struct {
    int atoms, frames;
    int stride;        /* of the Gram matrix's rows, which are padded with zeros to whole blocks */
    const float *gram; /* of atoms with a norm of one */
    float *codes;      /* [frame, atom]: the correlations with the atoms, and then the codes */
} oto_coding;

/* What OMP needs of the atoms. Padding is zeros. */
typedef struct {
    int atoms, samples, padded_samples; /* the last in whole hops */
    int stride;                         /* of the Gram matrix's rows */
    /* For plain OMP alone. `round_dictionary` fills the last two, for whole blocks of atoms. */
    const float *single; /* [atom, sample], with a norm of one */
    int16_t *panels;     /* the atoms, in the order of their use */
    int16_t *gram;
} oto_dictionary;

typedef struct {
    int count;
    bool is_double;     /* the precision of the next three */
    const void *atoms;  /* [atom, sample] */
    const void *frames; /* [frame, sample] */
    void *codes;        /* [frame, atom] */
    int max_atoms;
    const double *max_errors; /* one a frame */
} oto_pursuit;

typedef struct {
    oto_e_steps e_steps;
    bool (*round_dictionary)(const oto_dictionary *dictionary);
    /* With `recursive`, whose correlations it reads, the choice of atoms is order-recursive. */
    bool (*orthogonal_pursuit)(const oto_dictionary *dictionary, const oto_pursuit *job,
                               const oto_coding *recursive);
    bool (*matching_pursuit)(const oto_coding *coding, const double *energies, int max_steps,
                             const double *max_errors);
    bool (*lasso)(const oto_coding *coding, int max_members, float penalty, float slack);
} oto_offline;

const oto_offline *oto_offline_routines(const oto_vector *vector);
const oto_e_steps *oto_double_e_steps(void);
/* Copies what lies right of a square matrix's diagonal blocks to below them. */
void oto_mirror(float *matrix, int size, int stride);
