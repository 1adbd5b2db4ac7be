/* The two E-steps of Kounades-Bastian, Girin, Alameda-Pineda, Gannot and Horaud, "A variational EM
 * algorithm for the separation of time-varying convolutive audio mixtures", arXiv 1510.04595. The
 * smoother is the exact Rauch-Tung-Striebel one, and its random walk may have a known drift. */
#include "complex_lanes.h"

/* Working memory: room for `rows` of a size that holds a row of any matrix, or a frame's data. */
ROUTINE cvec *allocate_rows(const oto_mixing *model, size_t rows) {
    return oto_allocate(rows * (size_t)(model->sources * model->microphones) * sizeof(cvec));
}

ROUTINE void infer_frame(const oto_mixing *model, bin_block at, int t, cvec *work) {
    const int sources = model->sources, microphones = model->microphones;
    const int size = sources * microphones, pairs = sources * sources;
    cvec *x = work, *a = x + size, *conjugate = a + size, *matched = conjugate + size;
    cvec *mean = matched + size, *extra = mean + size, *gram = extra + pairs;
    cvec *covariance = gram + pairs;
    c_read(at, model->mixture, t * microphones, microphones, x);
    c_read(at, model->filters, t * size, size, a);
    c_read(at, model->uncertainty, t * pairs, pairs, extra);
    for (int m = 0; m < size; m++)
        conjugate[m] = c_conj(a[m]);

    const vec noise = vec_load(real_row(at, model->noise, t));
    const vec precision = vec_div(vec_splat(1), noise);
    for (int j = 0; j < sources; j++) {
        const cvec *row = conjugate + j * microphones;
        for (int r = 0; r <= j; r++) {
            const cvec product = c_dot(row, a + r * microphones, 1, microphones);
            const cvec entry = c_scale(c_add(extra[j * sources + r], product), precision);
            gram[r * sources + j] = c_conj(entry);
            gram[j * sources + r] = covariance[j * sources + r] = entry;
        }
        const vec variance = vec_load(real_row(at, model->variances, j * model->frames + t));
        covariance[j * sources + j].re =
            vec_add(covariance[j * sources + j].re, vec_div(vec_splat(1), variance));
        matched[j] = c_scale(c_dot(row, x, 1, microphones), precision);
    }
    vec_store(real_row(at, model->determinants, t), c_invert(covariance, sources, mean));
    for (int j = 0; j < sources; j++)
        mean[j] = c_dot(covariance + j * sources, matched, 1, sources);

    vec error = vec_splat(0);
    for (int j = 0; j < sources; j++) {
        vec explained = vec_splat(0);
        for (int r = 0; r < sources; r++) {
            const int pair = j * sources + r;
            const cvec outer = c_fma(mean[j], c_conj(mean[r]), c_zero());
            explained = c_inner(gram[pair], covariance[pair], explained);
            error = c_inner(extra[pair], outer, error);
            covariance[pair] = c_add(covariance[pair], outer);
        }
        const int row = j * model->frames + t;
        const vec over = vec_div(vec_splat(1), vec_load(real_row(at, model->variances, row)));
        const cvec ratio = c_scale(mean[j], over);
        const vec gradient = c_inner(ratio, ratio, vec_neg(vec_mul(explained, over)));
        vec_store(real_row(at, model->gradients, row), gradient);
        error = vec_fma(explained, noise, error);
    }
    for (int i = 0; i < microphones; i++) {
        const cvec residual = c_sub(x[i], c_dot(mean, a + i, microphones, sources));
        error = c_inner(residual, residual, error);
    }
    vec_store(real_row(at, model->errors, t), error);
    c_write(at, model->means, t * sources, sources, mean);
    c_write(at, model->moments, t * pairs, pairs, covariance);
}

ROUTINE bool infer_sources(const oto_mixing *model, int first, int stop) {
    cvec *work = allocate_rows(model, 5 + 3 * (size_t)model->sources);
    if (!work)
        return false;
    for (int t = 0; t < model->frames; t++)
        for (int bin = first; bin < stop; bin += LANES)
            infer_frame(model, (bin_block){(size_t)bin, (size_t)model->bins}, t, work);
    oto_destroy(work);
    return true;
}

typedef struct {
    cvec *sigma, *covariance, *steps, *gain, *cross; /* matrices */
    cvec *ahead;                                     /* each frame's predicted precision */
    cvec *predicted, *mean;                          /* each frame's filters */
    cvec *column, *step, *x, *s;
} smoother;

/* The Kalman filter. It leaves the last frame's covariance. */
ROUTINE void filter_forward(const oto_mixing *model, bin_block at, const smoother *work) {
    const int sources = model->sources, microphones = model->microphones;
    const int size = sources * microphones, pairs = sources * sources;
    cvec *covariance = work->covariance, *information = work->step, *moments = work->cross;
    for (int t = 0; t < model->frames; t++) {
        cvec *ahead = work->ahead + (size_t)t * size * size, *mean = work->mean + t * size;
        cvec *predicted = work->predicted + t * size;
        c_read(at, model->drift, t * size, size, predicted);
        for (int m = 0; m < size; m++) {
            predicted[m] = t ? c_add(predicted[m], mean[m - size]) : predicted[m];
            for (int n = m * size; n <= m * size + m; n++)
                ahead[n] = t ? c_add(covariance[n], work->sigma[n]) : work->sigma[n];
        }
        const vec volume = c_invert(ahead, size, work->column);
        memcpy(covariance, ahead, (size_t)(size * size) * sizeof *ahead);

        c_read(at, model->mixture, t * microphones, microphones, work->x);
        c_read(at, model->means, t * sources, sources, work->s);
        c_read(at, model->moments, t * pairs, pairs, moments);
        const vec precision = vec_div(vec_splat(1), vec_load(real_row(at, model->noise, t)));
        for (int j = 0, m = 0; j < sources; j++)
            for (int i = 0; i < microphones; i++, m++) {
                information[m] = c_fma(work->x[i], c_scale(c_conj(work->s[j]), precision),
                                       c_dot(ahead + m * size, predicted, 1, size));
                for (int r = 0; r <= j; r++) {
                    cvec *entry = covariance + m * size + r * microphones + i;
                    *entry = c_add(*entry, c_scale(moments[r * sources + j], precision));
                }
            }
        vec_store(real_row(at, model->determinants, t),
                  vec_mul(volume, c_invert(covariance, size, work->column)));
        for (int m = 0; m < size; m++)
            mean[m] = c_dot(covariance + m * size, information, 1, size);
    }
}

/* From frame t to the one before. With K = Σ R⁻¹, the smoother's gain is Id − K. The step is
 * K (a − prediction) plus independent noise of covariance Σ − KΣ, so no large terms need cancel. */
ROUTINE void smooth_back(const smoother *work, int size, int t) {
    const cvec *ahead = work->ahead + (size_t)t * size * size, *sigma = work->sigma;
    cvec *mean = work->mean + t * size, *gain = work->gain, *cross = work->cross;
    cvec *covariance = work->covariance, *column = work->column, *step = work->step;
    for (int m = 0; m < size; m++)
        column[m] = c_sub(mean[m], work->predicted[t * size + m]);
    for (int m = 0; m < size; m++) {
        for (int n = 0; n < size; n++)
            gain[m * size + n] = c_dot(sigma + m * size, ahead + n, size, size);
        for (int n = 0; n < size; n++)
            cross[m * size + n] = c_dot(gain + m * size, covariance + n, size, size);
        step[m] = c_dot(gain + m * size, column, 1, size);
        mean[m - size] = c_add(mean[m - size], c_sub(column[m], step[m]));
    }
    for (int m = 0; m < size; m++) {
        for (int k = 0; k < size; k++)
            column[k] = c_conj(c_sub(cross[m * size + k], sigma[m * size + k]));
        for (int n = 0; n <= m; n++) {
            const int at = m * size + n, mirrored = n * size + m;
            cvec total = c_add(sigma[at], c_conj(c_dot(column, gain + n * size, 1, size)));
            work->steps[at] = c_add(work->steps[at], c_fma(step[m], c_conj(step[n]), total));
            total = c_add(total, c_sub(covariance[at], c_add(cross[at], c_conj(cross[mirrored]))));
            covariance[mirrored] = c_conj(total);
            covariance[at] = m == n ? c_real(total.re) : total;
        }
    }
}

ROUTINE void smooth_block(const oto_mixing *model, bin_block at, const smoother *work) {
    const int sources = model->sources, microphones = model->microphones;
    const int size = sources * microphones, pairs = sources * sources;
    c_read(at, model->evolution, 0, size * size, work->sigma);
    memset(work->steps, 0, (size_t)(size * size) * sizeof(cvec));
    filter_forward(model, at, work);
    for (int t = model->frames - 1; t >= 0; t--) {
        for (int j = 0; j < sources; j++)
            for (int r = 0; r < sources; r++) {
                const cvec *corner = work->covariance + (r * size + j) * microphones;
                cvec trace = c_zero();
                for (int i = 0; i < microphones; i++)
                    trace = c_add(trace, corner[i * (size + 1)]);
                work->cross[j * sources + r] = trace;
            }
        c_write(at, model->uncertainty, t * pairs, pairs, work->cross);
        c_write(at, model->filters, t * size, size, work->mean + t * size);
        if (t)
            smooth_back(work, size, t);
    }
    for (int m = 0; m < size; m++)
        for (int n = 0; n <= m; n++) {
            const cvec total = c_add(work->steps[m * size + n], work->covariance[m * size + n]);
            work->steps[n * size + m] = c_conj(total);
            work->steps[m * size + n] = total;
        }
    c_write(at, model->scatter, 0, size * size, work->steps);
}

ROUTINE bool smooth_filters(const oto_mixing *model, int first, int stop) {
    const size_t size = (size_t)(model->sources * model->microphones), square = size * size;
    const size_t frames = (size_t)model->frames;
    cvec *memory = allocate_rows(model, 4 + 5 * size + frames * (size + 2));
    if (!memory)
        return false;
    smoother work = {.column = memory, .step = memory + size};
    work.x = work.step + size, work.s = work.x + size, work.sigma = work.s + size;
    work.covariance = work.sigma + square, work.steps = work.covariance + square;
    work.gain = work.steps + square, work.cross = work.gain + square;
    work.predicted = work.cross + square, work.mean = work.predicted + frames * size;
    work.ahead = work.mean + frames * size;
    for (int bin = first; bin < stop; bin += LANES)
        smooth_block(model, (bin_block){(size_t)bin, (size_t)model->bins}, &work);
    oto_destroy(memory);
    return true;
}
