/* Minimises ½‖x − Dγ‖² + penalty ‖γ‖₁ by coordinate descent on a growing working set. It ends when
 * the optimality conditions hold to within `slack` times the penalty. */

enum { LASSO_ROUNDS = 1000, NEW_A_ROUND = 16, SWEEPS_A_ROUND = 10 };

typedef struct {
    const oto_coding *coding;
    float penalty, tolerance;
    int count, max_members;
    int *members, *is_member, *found;
    float *left, *trial;         /* by atom: correlations with the residual */
    float *code, *change, *pull; /* by member */
    float *gram;                 /* of the members */
} working_set;

/* Greedy trial steps choose the newcomers, which keeps their near copies out. Returns whether the
 * code can still be improved. */
ROUTINE bool grow_set(working_set *self) {
    const oto_coding *coding = self->coding;
    const float bound = self->penalty + self->tolerance;
    float worst = 0;
    oto_copy(self->trial, self->left, coding->atoms);
    for (int i = 0; i < self->count; i++) {
        const float wanted = copysignf(self->penalty, self->code[i]);
        worst = oto_max(fabsf(self->left[self->members[i]] - wanted), worst);
        self->trial[self->members[i]] = 0;
    }
    row_peaks peaks = add_rows(coding, self->trial, self->found, self->change, 0);
    const bool improves = peaks.top > bound || worst > self->tolerance;
    for (int tries = NEW_A_ROUND + self->count / 4;
         tries && peaks.top > bound && self->count < self->max_members; tries--) {
        find_peaks(coding, self->trial, &peaks, 0, self->found);
        const int best = self->found[0];
        const float step = copysignf(peaks.top - self->penalty, -self->trial[best]);
        if (!self->is_member[best]) {
            self->members[self->count] = best, self->code[self->count++] = 0;
            self->is_member[best] = 1;
        }
        peaks = add_rows(coding, self->trial, &best, &step, 1);
    }
    return improves;
}

ROUTINE void descend(const working_set *self) {
    const int count = self->count, pitch = oto_whole_hops(count);
    float *code = self->code, *pull = self->pull, largest = INFINITY;
    for (int i = 0; i < count; i++) {
        const float *row = gram_row(self->coding, self->members[i]);
        self->change[i] = code[i], pull[i] = self->left[self->members[i]];
        for (int j = 0; j < count; j++)
            self->gram[i * pitch + j] = row[self->members[j]];
    }
    oto_clear(pull + count, pitch - count);
    for (int pass = 0; pass < SWEEPS_A_ROUND && largest > self->tolerance / 2; pass++) {
        largest = 0;
        for (int i = 0; i < count; i++) {
            const float free = pull[i] + code[i];
            const float step = code[i] - (free - oto_clamp(free, -self->penalty, self->penalty));
            if (step != 0) {
                code[i] -= step, largest = oto_max(fabsf(step), largest);
                add_scaled(pull, self->gram + i * pitch, step, pitch);
            }
        }
    }
    for (int i = 0; i < count; i++)
        self->change[i] -= code[i];
    add_rows(self->coding, self->left, self->members, self->change, count);
}

ROUTINE void drop_zeros(working_set *self) {
    const int total = self->count;
    self->count = 0;
    for (int i = 0; i < total; i++)
        if ((self->is_member[self->members[i]] = self->code[i] != 0))
            self->members[self->count] = self->members[i],
            self->code[self->count++] = self->code[i];
}

ROUTINE bool lasso(const oto_coding *coding, int max_members, float penalty, float slack) {
    const int atoms = coding->atoms, width = whole_blocks(atoms + 1);
    float *rows = allocate_blocks(8, width);
    working_set self = {.coding = coding, .penalty = penalty, .tolerance = slack * penalty};
    self.max_members = max_members;
    self.gram = allocate_blocks(max_members, oto_whole_hops(max_members));
    const bool has_memory = rows && self.gram;
    if (has_memory) {
        self.left = rows, self.trial = rows + width, self.code = rows + 2 * width;
        self.change = rows + 3 * width, self.pull = rows + 4 * width;
        self.members = (int *)(rows + 5 * width), self.is_member = (int *)(rows + 6 * width);
        self.found = (int *)(rows + 7 * width);
    }
    for (int f = 0; has_memory && f < coding->frames; f++) {
        float *code = coding->codes + (size_t)f * (size_t)atoms;
        oto_copy(self.left, code, atoms);
        oto_clear(code, atoms);
        self.count = 0;
        for (int round = 0; round < LASSO_ROUNDS && grow_set(&self); round++) {
            descend(&self);
            drop_zeros(&self);
        }
        for (int i = 0; i < self.count; i++)
            code[self.members[i]] = self.code[i], self.is_member[self.members[i]] = 0;
    }
    oto_destroy(rows), oto_destroy(self.gram);
    return has_memory;
}
