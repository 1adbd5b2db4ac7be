/* Matching pursuit (Mallat and Zhang, 1993). */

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
