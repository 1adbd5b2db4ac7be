/* Matching pursuit (Mallat and Zhang, 1993), and batch OMP (Rubinstein and others, 2008).
 *
 * OMP keeps the inverse of the Cholesky factor. Its row t holds the t-th orthonormal direction as a
 * sum of atoms, so nothing is solved. The search is in single precision, and a near tie is settled
 * in double. */

static const float NEGLIGIBLE = 1e-6f; /* of a frame's norm: single precision sees nothing less */
static const float DEPENDENT = 1e-5f;  /* of an atom's energy, outside the chosen ones */

ROUTINE bool matching_pursuit(const oto_coding *coding, const double *energies, int max_steps,
                              const double *max_errors) {
    const int atoms = coding->atoms, width = whole_blocks(atoms);
    float *left = allocate_blocks(3, width), weight = 0;
    if (!left)
        return false;
    int *found = (int *)(left + width);
    for (int f = 0; f < coding->frames; f++) {
        float *code = coding->codes + (size_t)f * (size_t)atoms;
        double energy = energies[f];
        oto_copy(left, code, atoms);
        oto_clear(code, atoms);
        for (int step = 0; step < max_steps && energy > max_errors[f]; step++) {
            const row_peaks peaks = add_rows(coding, left, found, &weight, step > 0);
            if (peaks.top <= 0)
                break;
            find_peaks(coding, left, &peaks, 0, found);
            weight = -left[found[0]];
            code[found[0]] -= weight;
            energy -= (double)weight * weight;
        }
    }
    oto_destroy(left);
    return true;
}

typedef struct {
    const oto_coding *coding;
    const oto_waveforms *waveforms;
    int count, pitch; /* atoms chosen so far; the length of the triangles' rows */
    int *support, *found;
    float *left, *weights, *along, *inverse, *transposed;
    float *direction, *outside, *gains; /* for the order-recursive choice */
    double *frame, *residual, *atom, *code, *slope;
} pursuit;

ROUTINE void read_waveform(const pursuit *self, const void *rows, int row, double *restrict to) {
    const int samples = self->waveforms->samples;
    const size_t start = (size_t)row * (size_t)samples;
    if (self->waveforms->codes)
        memcpy(to, (const double *)rows + start, (size_t)samples * sizeof *to);
    else
        for (int n = 0; n < samples; n++)
            to[n] = ((const float *)rows)[start + (size_t)n];
}

/* Of two waveforms, which are padded with zeros to whole hops. */
ROUTINE double exact_dot(const pursuit *self, const double *a, const double *b) {
    double sums[OTO_HOP] = {0}, total = 0;
    for (int n = 0; n < self->waveforms->samples; n += OTO_HOP)
        for (int lane = 0; lane < OTO_HOP; lane++)
            sums[lane] += a[n + lane] * b[n + lane];
    for (int lane = 0; lane < OTO_HOP; lane++)
        total += sums[lane];
    return total;
}

ROUTINE void find_residual(const pursuit *self) {
    const int samples = self->waveforms->samples;
    memcpy(self->residual, self->frame, (size_t)samples * sizeof(double));
    for (int i = 0; i < self->count; i++) {
        const double weight = self->code[i];
        read_waveform(self, self->waveforms->atoms, self->support[i], self->atom);
        for (int n = 0; n < samples; n++)
            self->residual[n] -= weight * self->atom[n];
    }
}

/* An atom's correlation with the residual. */
ROUTINE double exact_pull(const pursuit *self, int atom) {
    read_waveform(self, self->waveforms->atoms, atom, self->atom);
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

/* Adds an atom, unless it brings nothing new. Returns the step along its orthonormal direction,
 * and leaves that direction in `weights`. */
ROUTINE float add_atom(pursuit *self, int atom, double norm) {
    const int count = self->count;
    float *weights = self->weights, spare = 1;
    for (int i = 0; i < count; i++)
        weights[i] = gram_row(self->coding, self->support[i])[atom];
    combine(self, self->along, self->transposed, weights);
    for (int i = 0; i < count; i++)
        spare -= self->along[i] * self->along[i];
    if (spare < DEPENDENT / 2 || fabsf(self->left[atom]) <= NEGLIGIBLE)
        return 0;
    combine(self, weights, self->inverse, self->along);
    self->support[count] = atom, self->code[count] = 0, weights[count] = -1;
    const float scale = 1 / sqrtf(spare), step = self->left[atom] * scale;
    for (int i = 0; i <= count; i++) {
        weights[i] *= -scale;
        self->inverse[count * self->pitch + i] = weights[i];
        self->transposed[i * self->pitch + count] = weights[i];
        self->code[i] += step * norm * weights[i];
    }
    self->count++;
    return step;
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

ROUTINE void pursue(pursuit *self, const float *correlations, int max_atoms, double max_error,
                    bool order_recursive) {
    const oto_coding *coding = self->coding;
    const int atoms = coding->atoms;
    double energy = exact_dot(self, self->frame, self->frame);
    const double norm = sqrt(energy);
    const float to_unit = (float)(1 / (norm + 1e-30)), slack = order_recursive ? 0 : NEGLIGIBLE;
    float *scores = order_recursive ? self->gains : self->left, step = 0;
    for (int m = 0; m < atoms; m++)
        self->left[m] = correlations[m] * to_unit;
    for (int m = 0; order_recursive && m < atoms; m++)
        self->outside[m] = 1;
    for (self->count = 0; self->count < max_atoms && energy > max_error;) {
        if (order_recursive) {
            add_rows(coding, self->direction, self->support, self->weights, self->count);
            if (self->count)
                self->outside[self->support[self->count - 1]] = 0;
            update_gains(scores, self->left, self->outside, self->direction, step, atoms);
        }
        const int rows = order_recursive ? 0 : self->count;
        for (int i = 0; i < rows; i++)
            self->weights[i] *= -step;
        const row_peaks peaks = add_rows(coding, scores, self->support, self->weights, rows);
        if (peaks.top <= 2 * slack)
            break;
        const int ties = find_peaks(coding, scores, &peaks, slack, self->found);
        const int best = ties > 1 && !order_recursive ? settle_tie(self, ties) : self->found[0];
        if ((step = add_atom(self, best, norm)) == 0)
            break;
        energy -= (step * norm) * (step * norm);
    }
}

ROUTINE bool orthogonal_pursuit(const oto_coding *coding, const oto_waveforms *waveforms,
                                int max_atoms, const double *max_errors, bool order_recursive) {
    const int atoms = coding->atoms, width = whole_blocks(atoms + 1);
    const int pitch = oto_whole_hops(max_atoms), samples = oto_whole_hops(waveforms->samples);
    float *rows = allocate_blocks(8, width), *triangles = allocate_blocks(2 * max_atoms, pitch);
    double *exact = oto_allocate(5 * (size_t)samples * sizeof *exact);
    const bool has_memory = rows && triangles && exact;
    pursuit self = {.coding = coding, .waveforms = waveforms, .pitch = pitch};
    if (has_memory) {
        self.left = rows, self.weights = rows + width, self.along = rows + 2 * width;
        self.direction = rows + 3 * width, self.outside = rows + 4 * width;
        self.gains = rows + 5 * width;
        self.support = (int *)(rows + 6 * width), self.found = (int *)(rows + 7 * width);
        self.inverse = triangles, self.transposed = triangles + max_atoms * pitch;
        self.frame = exact, self.residual = exact + samples, self.atom = exact + 2 * samples;
        self.code = exact + 3 * samples, self.slope = exact + 4 * samples;
    }
    for (int f = 0; has_memory && f < coding->frames; f++) {
        const size_t start = (size_t)f * (size_t)atoms;
        read_waveform(&self, waveforms->frames, f, self.frame);
        pursue(&self, coding->codes + start, max_atoms, max_errors[f], order_recursive);
        if (waveforms->codes) {
            polish(&self);
            for (int i = 0; i < self.count; i++)
                waveforms->codes[start + (size_t)self.support[i]] = self.code[i];
        } else {
            oto_clear(coding->codes + start, atoms);
            for (int i = 0; i < self.count; i++)
                coding->codes[start + (size_t)self.support[i]] = (float)self.code[i];
        }
    }
    oto_destroy(rows), oto_destroy(triangles), oto_destroy(exact);
    return has_memory;
}
