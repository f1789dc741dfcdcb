/* Scaling, log-mel and MFCC, written once for any vector width.
 *
 * Each lane holds another frame, so the FFT is plain arithmetic with no shuffles. The including
 * file defines:
 *   LANES, TARGET          the floats in a vector, and the attribute that enables it
 *   QUADS(rows, row, at)   four floats from `at` of every fourth of `rows`, starting with `row`
 *   IN_QUADS(a, b, c, d)   a shuffle's indices, repeated for each four lanes
 *   STORE_FAR, FINISH_FAR  a store that need not pass through the cache, and its fence
 */

#include <string.h>

typedef float Floats __attribute__((vector_size(4 * LANES)));
typedef int32_t Ints __attribute__((vector_size(4 * LANES)));
typedef float Quad __attribute__((vector_size(16), aligned(4), may_alias));
typedef struct {
    Floats re, im;
} Point;

#ifdef __clang__
#define SHUFFLE(a, b, ...) __builtin_shufflevector(a, b, IN_QUADS(__VA_ARGS__))
#else
#define SHUFFLE(a, b, ...) __builtin_shuffle(a, b, (Ints){IN_QUADS(__VA_ARGS__)})
#endif

TARGET INLINE float scaled(const uint8_t *pcm16, size_t n) {
    int16_t sample;
    memcpy(&sample, pcm16 + 2 * n, sizeof sample);
    return sample * (1.0f / 32768);
}

TARGET static void scale(const uint8_t *pcm16, size_t count, float *out, bool is_far) {
    size_t n = 0;
    if (is_far) {
        enum { LINE = 64 / sizeof(float) };
        for (; n < count && (uintptr_t)(out + n) % 64; n++) out[n] = scaled(pcm16, n);
        for (; n + LINE <= count; n += LINE) {
            union {
                float each[LINE];
                Floats vectors[LINE / LANES];
            } line;
            for (int k = 0; k < LINE; k++) line.each[k] = scaled(pcm16, n + k);
            for (int k = 0; k < LINE / LANES; k++) STORE_FAR((Floats *)(out + n) + k, line.vectors[k]);
        }
        FINISH_FAR();
    }
    for (; n < count; n++) out[n] = scaled(pcm16, n);
}

TARGET static void clear_far(uint8_t *out, size_t size) {
    size_t at = MIN(-(uintptr_t)out % 64, size);
    memset(out, 0, at);
    for (; at + sizeof(Floats) <= size; at += sizeof(Floats))
        STORE_FAR((Floats *)(out + at), (Floats){0});
    FINISH_FAR();
    memset(out + at, 0, size - at);
}

TARGET INLINE Point plus(Point a, Point b) { return (Point){a.re + b.re, a.im + b.im}; }

TARGET INLINE Point minus(Point a, Point b) { return (Point){a.re - b.re, a.im - b.im}; }

TARGET INLINE Point times(Point a, Complex b) {
    return (Point){a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re};
}

TARGET INLINE Point times_minus_i(Point a) { return (Point){a.im, -a.re}; }

TARGET INLINE Floats power_of(Point a) { return a.re * a.re + a.im * a.im; }

/* Puts sample n of each frame, tapered, in `out[n * step]`. */
TARGET INLINE void gather(const Plan *plan, const float *const *frames, Floats *out, size_t step) {
    const float *taper = plan->taper;
    size_t n = 0, window = plan->window;
    for (; n + 4 <= window; n += 4) {
        Floats a = QUADS(frames, 0, n), b = QUADS(frames, 1, n);
        Floats c = QUADS(frames, 2, n), d = QUADS(frames, 3, n);
        Floats ab = SHUFFLE(a, b, 0, LANES, 1, LANES + 1), cd = SHUFFLE(c, d, 0, LANES, 1, LANES + 1);
        out[n * step] = SHUFFLE(ab, cd, 0, 1, LANES, LANES + 1) * taper[n];
        out[(n + 1) * step] = SHUFFLE(ab, cd, 2, 3, LANES + 2, LANES + 3) * taper[n + 1];
        ab = SHUFFLE(a, b, 2, LANES + 2, 3, LANES + 3), cd = SHUFFLE(c, d, 2, LANES + 2, 3, LANES + 3);
        out[(n + 2) * step] = SHUFFLE(ab, cd, 0, 1, LANES, LANES + 1) * taper[n + 2];
        out[(n + 3) * step] = SHUFFLE(ab, cd, 2, 3, LANES + 2, LANES + 3) * taper[n + 3];
    }
    for (; n < window; n++)
        for (int lane = 0; lane < LANES; lane++) out[n * step][lane] = frames[lane][n] * taper[n];
}

/* The DFT of `radix` points, `gap` apart, in place. Output r is then turned by `roots[r * turn]`. */
TARGET INLINE void butterfly(Point *x, size_t radix, size_t gap, const Complex *roots, size_t turn,
                             size_t unit) {
#define PUT(r, value) (x[(r) * gap] = turn ? times(value, roots[(r) * turn]) : (value))
    Point first = x[0];
    if (radix == 2) {
        x[0] = plus(first, x[gap]);
        PUT(1, minus(first, x[gap]));
    } else if (radix == 4) {
        Point a = plus(first, x[2 * gap]), b = minus(first, x[2 * gap]);
        Point c = plus(x[gap], x[3 * gap]), d = times_minus_i(minus(x[gap], x[3 * gap]));
        x[0] = plus(a, c);
        PUT(1, plus(b, d));
        PUT(2, minus(a, c));
        PUT(3, minus(b, d));
    } else {
        /* Points q and radix - q meet the same cosine, and opposite sines. */
        Point sums[LARGEST_RADIX / 2 + 1], differences[LARGEST_RADIX / 2 + 1], total = first;
        for (size_t q = 1; q <= radix / 2; q++) {
            total = plus(total, sums[q] = plus(x[q * gap], x[(radix - q) * gap]));
            differences[q] = times_minus_i(minus(x[q * gap], x[(radix - q) * gap]));
        }
        x[0] = total;
        for (size_t r = 1; r <= radix / 2; r++) {
            Point even = first, odd = {0};
            for (size_t q = 1, angle = r; q <= radix / 2; q++) {
                Complex root = roots[angle * unit];
                even = (Point){even.re + sums[q].re * root.re, even.im + sums[q].im * root.re};
                odd.re += differences[q].re * root.im, odd.im += differences[q].im * root.im;
                angle += angle + r < radix ? r : r - radix;
            }
            PUT(r, minus(even, odd));
            PUT(radix - r, plus(even, odd));
        }
    }
#undef PUT
}

/* Splits each transform of `length` points into `radix` shorter ones. */
TARGET INLINE void pass(const Plan *plan, Point *x, size_t length, size_t radix) {
    const Complex *roots = plan->roots;
    size_t points = plan->points, gap = length / radix, unit = points / radix;
    for (size_t start = 0, step = points / length; start < points; start += length) {
        butterfly(x + start, radix, gap, roots, 0, unit);
        for (size_t n = 1; n < gap; n++) butterfly(x + start + n, radix, gap, roots, n * step, unit);
    }
}

TARGET static void fft(const Plan *plan, Point *x) {
    size_t length = plan->points;
    for (const size_t *radix = plan->radices; *radix; length /= *radix++) {
        /* With a constant radix, the compiler unrolls the butterfly. */
        switch (*radix) {
        case 2: pass(plan, x, length, 2); break;
        case 3: pass(plan, x, length, 3); break;
        case 4: pass(plan, x, length, 4); break;
        case 5: pass(plan, x, length, 5); break;
        default: pass(plan, x, length, *radix);
        }
    }
}

/* An even window has its even samples as the real parts and its odd ones as the imaginary. */
TARGET static void power_spectrum(const Plan *plan, const float *const *frames, Point *x,
                                  Floats *power) {
    size_t points = plan->points;
    const uint32_t *places = plan->places;
    if (plan->window % 2) {
        memset(x, 0, points * sizeof(Point));
        gather(plan, frames, (Floats *)x, 2);
        fft(plan, x);
        for (size_t k = 0; k < plan->bins; k++) power[k] = power_of(x[places[k]]);
        return;
    }
    gather(plan, frames, (Floats *)x, 1);
    fft(plan, x);
    for (size_t k = 0; 2 * k <= points; k++) {
        Point a = x[places[k]], b = x[places[k ? points - k : 0]];
        b.im = -b.im;
        Point even = plus(a, b), odd = times(times_minus_i(minus(a, b)), plan->bin_roots[k]);
        power[k] = power_of(plus(even, odd));
        power[points - k] = power_of(minus(even, odd));
    }
}

/* 10 log10(max(power, floor)). What is not finite gives NaN. */
TARGET INLINE Floats decibels(Floats power, float floor) {
    Floats least = floor + (Floats){0};
    Ints is_low = power < least, bits = (is_low & (Ints)least) | (~is_low & (Ints)power);
    /* As m * 2^exponent, with m between the square roots of 1/2 and 2. */
    Ints exponent = ((bits & 0x7FFFFFFF) - 0x3F3504F3) >> 23;
    Floats m = (Floats)((bits & 0x7FFFFFFF) - exponent * (1 << 23));
    /* The series of ln m = 2 artanh s. */
    Floats s = (m - 1) / (m + 1), z = s * s;
    Floats ln = s * (2 + z * (2.0f / 3 + z * (2.0f / 5 + z * (2.0f / 7))));
    return ln * 4.34294482f + __builtin_convertvector(exponent, Floats) * 3.01029996f + power * 0;
}

TARGET INLINE void scatter(Floats values, float *out, size_t width, size_t lanes) {
    if (lanes == LANES)
        for (size_t lane = 0; lane < LANES; lane++) out[lane * width] = values[lane];
    else
        for (size_t lane = 0; lane < lanes; lane++) out[lane * width] = values[lane];
}

/* Writes the first `lanes` frames. */
TARGET static void put_bands(const Plan *plan, const Floats *power, Floats *bands, float *out,
                             size_t lanes) {
    const float *weight = plan->weights, *basis = plan->basis;
    size_t mels = plan->mels, width = plan->width;
    for (size_t band = 0; band < mels; band++) {
        const Floats *bins = power + plan->firsts[band];
        Floats sum = {0};
        for (size_t n = 0; n < plan->counts[band]; n++) sum += bins[n] * *weight++;
        bands[band] = sum;
    }
    for (size_t band = 0; band < mels; band++) bands[band] = decibels(bands[band], plan->floor);
    for (size_t n = 0; n < width; n++) {
        Floats value = basis ? (Floats){0} : bands[n];
        for (size_t band = 0; basis && band < mels; band++)
            value += bands[band] * basis[band * width + n];
        scatter(value, out + n, width, lanes);
    }
}

TARGET static void spectra(const Plan *plan, const float *samples, size_t count, float *out,
                           size_t frames, void *scratch) {
    Point *x = scratch;
    Floats *power = (Floats *)(x + plan->points), *bands = power + plan->bins;
    size_t hop = plan->hop, width = plan->width;
    while (count && samples[count - 1] == 0) count--;
    /* Padding is often half of a batch. Its first frame is worked out, and the rest are copies. */
    size_t distinct = MIN(frames, (count + hop - 1) / hop + 1);
    for (size_t frame = 0; frame < distinct; frame += LANES) {
        const float *starts[LANES];
        for (int lane = 0; lane < LANES; lane++)
            starts[lane] = samples + MIN((frame + lane) * hop, count);
        power_spectrum(plan, starts, x, power);
        put_bands(plan, power, bands, out + frame * width, MIN(distinct - frame, LANES));
    }
    for (size_t frame = distinct; frame < frames; frame++)
        memcpy(out + frame * width, out + (distinct - 1) * width, width * sizeof(float));
}
