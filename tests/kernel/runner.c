/* Runs one engine in a closed loop, with no Python: `runner CASE < sound > receiver`, in raw
 * float32. The test that builds it sets VECTOR, ROUND_TRIP and PATH_TAPS. */
#include "parts.h"
#include "vector/vector.h"

static const float PATH[] = {PATH_TAPS};
enum { MOST_SAMPLES = 1 << 16, TAPS = sizeof PATH / sizeof *PATH };

int main(int argc, char **argv) {
    static float mic[MOST_SAMPLES], receiver[MOST_SAMPLES];
    const oto_vector *vector = VECTOR;
    oto_parts parts = {0};
    make(vector, argc == 2 ? atoi(argv[1]) : -1, &parts);
    oto_engine *engine = parts.engine;
    if (!engine)
        return 1;
    const size_t count = fread(mic, sizeof *mic, MOST_SAMPLES, stdin);
    for (size_t n = 0; n < count; n++) {
        for (size_t tap = 0; tap < TAPS && ROUND_TRIP + tap <= n; tap++)
            mic[n] += PATH[tap] * receiver[n - ROUND_TRIP - tap];
        oto_engine_process(engine, mic + n, receiver + n, NULL, 1);
    }
    fputs(vector->name, stderr);
    return fwrite(receiver, sizeof *receiver, count, stdout) != count;
}
