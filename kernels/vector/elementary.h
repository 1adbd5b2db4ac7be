/* Logarithm and exponential without branches or calls, so that loops over them vectorise. Both are
 * good to a few parts in a million. */
#pragma once

ROUTINE float fast_log2(float positive) {
    int32_t bits;
    memcpy(&bits, &positive, sizeof bits);
    int32_t exponent = (bits - 0x3f3504f3) >> 23; /* leaves a mantissa within √2 of 1 */
    bits -= exponent * (1 << 23);
    float mantissa;
    memcpy(&mantissa, &bits, sizeof bits);
    float t = (mantissa - 1) / (mantissa + 1), t2 = t * t; /* ln m = 2 atanh t */
    return (float)exponent + t * (2.88539008f + t2 * (0.96179669f + t2 * 0.58873200f));
}

/* For x from −126 to 126. */
ROUTINE float fast_exp2(float x) {
    int32_t biased = (int32_t)(x + 127.5f);
    float t = (x - (float)(biased - 127)) * 0.69314718f;
    float series =
        1 + t * (1 + t * (0.5f + t * (1 / 6.f + t * (1 / 24.f + t * (1 / 120.f + t / 720.f)))));
    biased <<= 23;
    float scale;
    memcpy(&scale, &biased, sizeof scale);
    return scale * series;
}
