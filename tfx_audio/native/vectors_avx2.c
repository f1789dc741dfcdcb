/* Eight lanes with fused multiply-add. Only a processor that has both is given these. */

#include "kernels.h"

#ifdef __x86_64__
#include <immintrin.h>

#define LANES 8
#define TARGET __attribute__((target("avx2,fma")))
#define QUADS(rows, row, at) \
    _mm256_set_m128(_mm_loadu_ps(rows[row + 4] + at), _mm_loadu_ps(rows[row] + at))
#define IN_QUADS(a, b, c, d) a, b, c, d, a + 4, b + 4, c + 4, d + 4
#define STORE_FAR(place, value) _mm256_stream_ps((float *)(place), value)
#define FINISH_FAR() _mm_sfence()

#include "vectors.h"

const Vectors avx2_vectors = {"AVX2", scale, clear_far, spectra};
#endif
