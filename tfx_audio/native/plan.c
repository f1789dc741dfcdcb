/* Works out the constants of an FFT and of sparse mel filters. */

#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "kernels.h"

static bool choose_radices(Plan *plan) {
    size_t rest = plan->points, *next = plan->radices;
    for (; rest % 4 == 0; rest /= 4) *next++ = 4;
    for (size_t radix = 2; radix <= LARGEST_RADIX; radix++)
        for (; rest % radix == 0; rest /= radix) *next++ = radix;
    return rest == 1;
}

static void fill_roots(Complex *roots, size_t count, size_t period) {
    for (size_t n = 0; n < count; n++) {
        double angle = -2 * M_PI * n / period;
        roots[n] = (Complex){cos(angle), sin(angle)};
    }
}

/* A frequency's place is its number with the digits reversed, one digit for each pass. */
static void fill_places(Plan *plan) {
    for (size_t frequency = 0; frequency < plan->points; frequency++) {
        size_t rest = frequency, place = 0;
        for (const size_t *radix = plan->radices; *radix; rest /= *radix++)
            place = place * *radix + rest % *radix;
        plan->places[frequency] = place;
    }
}

static bool keep_weights(Plan *plan, const float *filters) {
    size_t mels = plan->mels, total = 0;
    for (size_t band = 0; band < mels; band++) {
        size_t first = 0, end = plan->bins;
        while (first < end && filters[first * mels + band] == 0) first++;
        while (first < end && filters[(end - 1) * mels + band] == 0) end--;
        plan->firsts[band] = first;
        total += plan->counts[band] = end - first;
    }
    float *next = plan->weights = calloc(total + 1, sizeof(float));
    for (size_t band = 0; next && band < mels; band++)
        for (size_t n = 0; n < plan->counts[band]; n++)
            *next++ = filters[(plan->firsts[band] + n) * mels + band];
    return next;
}

static Plan *failed(Plan *plan, int cause) {
    plan_free(plan);
    errno = cause;
    return NULL;
}

Plan *plan_new(size_t window, size_t hop, const float *taper, const float *filters, size_t mels,
               float floor, const float *basis, size_t width) {
    Plan *plan = malloc(sizeof(Plan));
    if (!plan) return NULL;
    size_t points = window % 2 ? window : window / 2, bins = window / 2 + 1;
    *plan = (Plan){
        .window = window, .hop = hop, .bins = bins, .mels = mels, .width = width,
        .floor = floor, .points = points,
        .roots = calloc(points, sizeof(Complex)),
        .bin_roots = calloc(bins, sizeof(Complex)),
        .places = calloc(points, sizeof(uint32_t)),
        .taper = calloc(window, sizeof(float)),
        .firsts = calloc(mels, sizeof(uint32_t)),
        .counts = calloc(mels, sizeof(uint32_t)),
        .basis = basis ? calloc(mels * width, sizeof(float)) : NULL,
    };
    if (!choose_radices(plan)) return failed(plan, EDOM);
    if (!(plan->roots && plan->bin_roots && plan->places && plan->taper && plan->firsts &&
          plan->counts && (plan->basis || !basis) && keep_weights(plan, filters)))
        return failed(plan, ENOMEM);
    fill_roots(plan->roots, points, points);
    fill_roots(plan->bin_roots, bins, window);
    fill_places(plan);
    /* Unpacking an even window's spectrum doubles it. */
    for (size_t n = 0; n < window; n++) plan->taper[n] = window % 2 ? taper[n] : taper[n] / 2;
    if (basis) memcpy(plan->basis, basis, mels * width * sizeof(float));
    return plan;
}

void plan_free(Plan *plan) {
    void *parts[] = {plan->roots,  plan->bin_roots, plan->places, plan->taper, plan->firsts,
                     plan->counts, plan->weights,   plan->basis,  plan};
    for (size_t n = 0; n < sizeof parts / sizeof *parts; n++) free(parts[n]);
}
