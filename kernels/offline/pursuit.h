/* Batch OMP (Rubinstein and others, 2008).
 *
 * It keeps the inverse of the Cholesky factor. Its row t holds the t-th orthonormal direction as a
 * sum of atoms, so nothing is solved. Atoms are shortlisted in 16 bits and chosen in single
 * precision, and a near tie is settled in double. */
#include "shortlist.h"

static const float NEGLIGIBLE = 1e-6f; /* of a frame's norm: single precision sees nothing less */
static const float DEPENDENT = 1e-5f;  /* of an atom's energy, outside the chosen ones */

enum { FRAMES_ABREAST = 64 };

/* The frame is scaled to a norm of one. */
typedef struct {
    const oto_dictionary *dictionary;
    const oto_pursuit *job;
    int frame, count, pitch; /* `count` atoms are chosen; the triangles' rows have `pitch` */
    int *support, *found;
    float *weights, *along, *inverse, *transposed;
    float *left, *direction, *outside, *gains; /* by atom */
    float *chosen, *rest; /* the frame and then the chosen atoms; its residual */
    const int16_t **rows; /* its correlations, and the chosen atoms' */
    int16_t *shares, *sizes;
    double to_unit, *residual, *atom, *code, *slope;
} pursuit;

/* Copies an atom to its place behind the chosen ones, where it is aligned and padded. */
ROUTINE const float *try_atom(const pursuit *self, int atom) {
    const oto_dictionary *dictionary = self->dictionary;
    float *restrict place = self->chosen + (self->count + 1) * dictionary->padded_samples;
    const float *from = dictionary->single + (size_t)atom * (size_t)dictionary->samples;
    oto_copy(place, from, dictionary->samples);
    return place;
}

ROUTINE void read_waveform(const pursuit *self, const void *rows, int row, double *restrict to) {
    const int samples = self->dictionary->samples;
    const size_t start = (size_t)row * (size_t)samples;
    if (self->job->is_double)
        memcpy(to, (const double *)rows + start, (size_t)samples * sizeof *to);
    else
        for (int n = 0; n < samples; n++)
            to[n] = ((const float *)rows)[start + (size_t)n];
}

/* Of two waveforms, which are padded with zeros to whole hops. */
ROUTINE double exact_dot(const pursuit *self, const double *a, const double *b) {
    double sums[OTO_HOP] = {0}, total = 0;
    for (int n = 0; n < self->dictionary->samples; n += OTO_HOP)
        for (int lane = 0; lane < OTO_HOP; lane++)
            sums[lane] += a[n + lane] * b[n + lane];
    for (int lane = 0; lane < OTO_HOP; lane++)
        total += sums[lane];
    return total;
}

ROUTINE void find_residual(const pursuit *self) {
    const int samples = self->dictionary->samples;
    read_waveform(self, self->job->frames, self->frame, self->residual);
    for (int n = 0; n < samples; n++)
        self->residual[n] *= self->to_unit;
    for (int i = 0; i < self->count; i++) {
        const double weight = self->code[i];
        read_waveform(self, self->job->atoms, self->support[i], self->atom);
        for (int n = 0; n < samples; n++)
            self->residual[n] -= weight * self->atom[n];
    }
}

/* An atom's correlation with the residual. */
ROUTINE double exact_pull(const pursuit *self, int atom) {
    read_waveform(self, self->job->atoms, atom, self->atom);
    return exact_dot(self, self->residual, self->atom);
}

/* Brings the code towards double precision, by a step of iterative refinement. */
ROUTINE void polish(const pursuit *self) {
    find_residual(self);
    for (int i = 0; i < self->count; i++) {
        const float *row = self->inverse + i * self->pitch;
        double along = 0;
        self->slope[i] = exact_pull(self, self->support[i]);
        for (int j = 0; j <= i; j++)
            along += row[j] * self->slope[j];
        for (int j = 0; j <= i; j++)
            self->code[j] += along * row[j];
    }
}

ROUTINE int settle_tie(const pursuit *self, int ties) {
    polish(self);
    find_residual(self);
    int best = self->found[0];
    for (int i = 1; i < ties; i++)
        if (fabs(exact_pull(self, self->found[i])) > fabs(exact_pull(self, best)))
            best = self->found[i];
    return best;
}

/* total = the sum of weights[i] * triangle[i], for the atoms chosen so far. */
ROUTINE void combine(const pursuit *self, float *total, const float *triangle,
                     const float *weights) {
    for (int at = 0; at < self->count; at += LANES) {
        vec sum = vec_splat(0);
        for (int i = 0; i < self->count; i++)
            sum = vec_fma(vec_splat(weights[i]), vec_load(triangle + i * self->pitch + at), sum);
        vec_store(total + at, sum);
    }
}

/* Adds an atom, given its correlations with the residual and, in `weights`, with those chosen.
 * Returns the step along its orthonormal direction, or 0 if it brings nothing new, and leaves that
 * direction in `weights`. */
ROUTINE float add_atom(pursuit *self, int atom, float pull) {
    const int count = self->count;
    float *restrict weights = self->weights, spare = 1;
    combine(self, self->along, self->transposed, weights);
    for (int i = 0; i < count; i++)
        spare -= self->along[i] * self->along[i];
    if (spare < DEPENDENT / 2 || fabsf(pull) <= 2 * NEGLIGIBLE)
        return 0;
    combine(self, weights, self->inverse, self->along);
    self->support[count] = atom, self->code[count] = 0, weights[count] = -1;
    const float scale = 1 / sqrtf(spare), step = pull * scale;
    for (int i = 0; i <= count; i++) {
        weights[i] *= -scale;
        self->inverse[count * self->pitch + i] = weights[i];
        self->transposed[i * self->pitch + count] = weights[i];
        self->code[i] += step * weights[i];
    }
    self->count++;
    return step;
}

/* The residual's correlations are the frame's, less each chosen atom's times its code. */
ROUTINE int list_candidates(const pursuit *self) {
    float largest = 1, energy = 1;
    for (int i = 0; i < self->count; i++) {
        const float code = (float)self->code[i];
        largest = oto_max(fabsf(code), largest), energy += code * code;
    }
    const float scale = INT16_MAX / largest;
    self->shares[0] = rounded(scale);
    for (int i = 0; i < self->count; i++)
        self->shares[i + 1] = rounded(-scale * (float)self->code[i]);
    /* For the rounding of each term and of the waveforms: over six standard deviations. */
    const float waveforms = sqrtf((float)self->dictionary->samples * energy) / (2 * largest);
    const int slack = 4 + self->count + (int)waveforms;
    return shortlist(self->dictionary, self->rows, self->shares, self->count + 1, slack,
                     self->sizes, self->found);
}

ROUTINE int best_candidate(const pursuit *self, int candidates) {
    const int samples = self->dictionary->padded_samples;
    oto_copy(self->rest, self->chosen, samples);
    for (int i = 0; i < self->count; i++)
        self->weights[i] = (float)-self->code[i];
    dense(self->rest, self->weights, self->chosen + samples, 1, self->count, samples);
    float top = 0;
    for (int k = 0; k < candidates; k++) {
        self->left[k] = fabsf(dot(self->rest, try_atom(self, self->found[k]), samples));
        top = oto_max(self->left[k], top);
    }
    int ties = 0;
    for (int k = 0; k < candidates; k++) {
        self->found[ties] = self->found[k];
        ties += self->left[k] >= top - NEGLIGIBLE;
    }
    return ties > 1 && top > 2 * NEGLIGIBLE ? settle_tie(self, ties) : self->found[0];
}

/* Four rows at a time, so it reads and writes up to three more. */
ROUTINE void correlate_rows(float *out, const float *x, const float *rows, int count, int samples) {
    for (int i = 0; i < count; i += 4, rows += 4 * samples) {
        vec sums[4] = {0};
        for (int n = 0; n < samples; n += LANES)
            for (int r = 0; r < 4; r++)
                sums[r] = vec_fma(vec_load(x + n), vec_load(rows + r * samples + n), sums[r]);
        for (int r = 0; r < 4; r++)
            out[i + r] = vec_total(sums[r]);
    }
}

/* Adds the atom that correlates most with the residual. */
ROUTINE float plain_step(pursuit *self) {
    const oto_dictionary *dictionary = self->dictionary;
    const int candidates = list_candidates(self), samples = dictionary->padded_samples;
    const int best = candidates > 1 ? best_candidate(self, candidates) : self->found[0];
    const float *atom = try_atom(self, best);
    self->rows[self->count + 1] = dictionary->gram + (size_t)best * (size_t)dictionary->stride;
    correlate_rows(self->along, atom, self->chosen, self->count + 1, samples);
    double pull = self->along[0];
    for (int i = 0; i < self->count; i++)
        pull -= (self->weights[i] = self->along[i + 1]) * self->code[i];
    for (int m = 0; m < dictionary->atoms; m += 32) /* it arrives while the atom is added */
        OTO_PREFETCH(self->rows[self->count + 1] + m);
    return add_atom(self, best, (float)pull);
}

/* What each atom would now take off the error, after refitting. */
ROUTINE void update_gains(float *restrict gains, float *restrict left, float *restrict outside,
                          float *restrict direction, float step, int atoms) {
    for (int m = 0; m < atoms; m++) {
        left[m] -= step * direction[m];
        outside[m] -= direction[m] * direction[m];
        direction[m] = 0;
        const float gain = left[m] * left[m] / outside[m];
        gains[m] = outside[m] > DEPENDENT ? gain : 0;
    }
}

/* Adds the atom that takes most off the error. */
ROUTINE float recursive_step(pursuit *self, const oto_coding *coding, float last_step) {
    add_rows(coding, self->direction, self->support, self->weights, self->count);
    if (self->count)
        self->outside[self->support[self->count - 1]] = 0;
    update_gains(self->gains, self->left, self->outside, self->direction, last_step, coding->atoms);
    const row_peaks peaks = add_rows(coding, self->gains, self->support, self->weights, 0);
    if (peaks.top <= 0)
        return 0;
    find_peaks(coding, self->gains, &peaks, 0, self->found);
    const int best = self->found[0];
    for (int i = 0; i < self->count; i++)
        self->weights[i] = gram_row(coding, self->support[i])[best];
    return add_atom(self, best, self->left[best]);
}

/* Reads a frame at a norm of one, and returns the norm that it had. */
ROUTINE double read_frame(const pursuit *self, int frame, float *restrict unit) {
    read_waveform(self, self->job->frames, frame, self->atom);
    const double norm = sqrt(exact_dot(self, self->atom, self->atom));
    const double to_unit = norm > 0 ? 1 / norm : 0;
    for (int n = 0; n < self->dictionary->samples; n++)
        unit[n] = (float)(self->atom[n] * to_unit);
    return norm;
}

ROUTINE void pursue(pursuit *self, int frame, double norm, const oto_coding *recursive) {
    const oto_pursuit *job = self->job;
    const int atoms = self->dictionary->atoms;
    const size_t start = (size_t)frame * (size_t)atoms;
    self->frame = frame, self->count = 0, self->to_unit = norm > 0 ? 1 / norm : 0;
    const float to_unit = (float)fmin(self->to_unit, 1e30);
    for (int m = 0; recursive && m < atoms; m++)
        self->left[m] = recursive->codes[start + (size_t)m] * to_unit, self->outside[m] = 1;
    double energy = norm * norm;
    float step = 0;
    while (self->count < job->max_atoms && energy > job->max_errors[frame]) {
        if ((step = recursive ? recursive_step(self, recursive, step) : plain_step(self)) == 0)
            break;
        energy -= (step * norm) * (step * norm);
    }
    const size_t size = job->is_double ? sizeof(double) : sizeof(float);
    memset((char *)job->codes + start * size, 0, (size_t)atoms * size);
    if (job->is_double)
        polish(self);
    for (int i = 0; i < self->count; i++)
        if (job->is_double)
            ((double *)job->codes)[start + (size_t)self->support[i]] = self->code[i] * norm;
        else
            ((float *)job->codes)[start + (size_t)self->support[i]] = (float)(self->code[i] * norm);
}

ROUTINE bool orthogonal_pursuit(const oto_dictionary *dictionary, const oto_pursuit *job,
                                const oto_coding *recursive) {
    const int width = whole_blocks(dictionary->atoms + 4), samples = dictionary->padded_samples;
    const int pitch = oto_whole_hops(job->max_atoms), stride = dictionary->stride;
    float *by_atom = allocate_blocks(10, width),
          *waveforms = allocate_blocks(FRAMES_ABREAST + job->max_atoms + 5, samples);
    float *triangles = allocate_blocks(2 * job->max_atoms, pitch);
    double *exact = oto_allocate(4 * (size_t)samples * sizeof *exact);
    int16_t *frames = oto_allocate(FRAMES_ABREAST * (size_t)(samples + stride) * sizeof *frames);
    const int16_t **rows = oto_allocate((size_t)(job->max_atoms + 1) * sizeof *rows);
    const bool has_memory = by_atom && waveforms && triangles && exact && frames && rows;
    pursuit self = {.dictionary = dictionary, .job = job, .pitch = pitch, .rows = rows};
    if (has_memory) {
        self.left = by_atom, self.weights = by_atom + width, self.along = by_atom + 2 * width;
        self.direction = by_atom + 3 * width, self.outside = by_atom + 4 * width;
        self.gains = by_atom + 5 * width, self.rest = waveforms + FRAMES_ABREAST * samples,
        self.chosen = self.rest + samples;
        self.support = (int *)(by_atom + 6 * width), self.found = (int *)(by_atom + 7 * width);
        self.shares = (int16_t *)(by_atom + 8 * width);
        self.sizes = (int16_t *)(by_atom + 9 * width);
        self.inverse = triangles, self.transposed = triangles + job->max_atoms * pitch;
        self.residual = exact, self.atom = exact + samples;
        self.code = exact + 2 * samples, self.slope = exact + 3 * samples;
    }
    for (int first = 0; has_memory && first < job->count; first += FRAMES_ABREAST) {
        const int count = oto_min_int(job->count - first, FRAMES_ABREAST);
        int16_t *correlations = frames + FRAMES_ABREAST * samples;
        double norms[FRAMES_ABREAST];
        for (int f = 0; f < count; f++)
            norms[f] = read_frame(&self, first + f, waveforms + f * samples);
        if (!recursive) {
            round_waveform(frames, waveforms, count * samples);
            correlate_rounded(dictionary, correlations, frames, count, 0);
        }
        for (int f = 0; f < count; f++) {
            rows[0] = correlations + f * stride;
            oto_copy(self.chosen, waveforms + f * samples, samples);
            pursue(&self, first + f, norms[f], recursive);
        }
    }
    oto_destroy(by_atom), oto_destroy(waveforms), oto_destroy(triangles), oto_destroy(exact);
    oto_destroy(frames), oto_destroy((void *)rows);
    return has_memory;
}
