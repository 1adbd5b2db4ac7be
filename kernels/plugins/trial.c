#include "../dsp/common.h"
#include "../dsp/denormals.h"
#include "../include/plugins.h"

static bool all_finite(const float *samples, int count) {
    bool finite = true;
    for (int i = 0; i < count; i++)
        finite &= isfinite(samples[i]) != 0;
    return finite;
}

int oto_try_stage(oto_stage *stage, const float *in, int inputs, float *out, int outputs,
                  size_t stride, const int *counts, int calls) {
    const uint64_t mode = oto_flush_denormals();
    _Alignas(64) float hop_in[OTO_MAX_CHANNELS][OTO_HOP] = {{0}};
    _Alignas(64) float hop_out[OTO_MAX_CHANNELS][OTO_HOP];
    int call = 0;
    for (size_t at = 0; call < calls; at += (size_t)counts[call++]) {
        const int first = (int)(at % OTO_HOP), count = counts[call];
        bool finite = true;
        for (int channel = 0; channel < inputs; channel++)
            oto_copy(hop_in[channel] + first, in + (size_t)channel * stride + at, count);
        for (int channel = 0; channel < outputs; channel++)
            for (int i = 0; i < OTO_HOP; i++)
                hop_out[channel][i] = NAN; /* as the engine hands it over */
        stage->process(stage, (const float *)hop_in, (float *)hop_out, first, count);
        for (int channel = 0; channel < outputs; channel++) {
            oto_copy(out + (size_t)channel * stride + at, hop_out[channel] + first, count);
            finite &= all_finite(hop_out[channel] + first, count);
        }
        if (stage->failed || !finite)
            break;
    }
    oto_restore_denormals(mode);
    return call;
}

int oto_try_canceller(oto_canceller *canceller, oto_span *span, const int *counts, int calls) {
    const uint64_t mode = oto_flush_denormals();
    int call = 0;
    for (; call < calls; call++) {
        span->count = counts[call];
        canceller->cancel(canceller, span);
        if (canceller->failed || !all_finite(span->cancelled + span->first, span->count))
            break;
        span->first = (span->first + span->count) % OTO_HOP;
        if (span->first == 0) {
            span->reference += OTO_HOP;
            span->mic += OTO_HOP;
            span->cancelled += OTO_HOP;
            span->hop++;
        }
    }
    oto_restore_denormals(mode);
    return call;
}
