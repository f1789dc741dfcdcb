/* What ingest measures of a clip, in whole numbers, so that every processor agrees. */

#include "kernels.h"

Levels measure_levels(const int16_t *samples, size_t count, size_t frame, double floor) {
    Levels levels = {0};
    for (size_t first = 0; first < count; first += frame) {
        size_t size = MIN(frame, count - first);
        uint64_t energy = 0;
        int16_t least = 0, most = 0;
        for (size_t n = first; n < first + size; n++) {
            energy += (uint32_t)(samples[n] * samples[n]);
            least = MIN(least, samples[n]), most = MAX(most, samples[n]);
        }
        int peak = MAX(most, -least);
        for (size_t n = first; peak >= INT16_MAX && n < first + size; n++)
            levels.clipped += samples[n] == INT16_MAX || samples[n] <= -INT16_MAX;
        levels.energy += energy;
        levels.peak = MAX(levels.peak, peak);
        levels.silent += energy < floor * size ? size : 0;
    }
    return levels;
}
