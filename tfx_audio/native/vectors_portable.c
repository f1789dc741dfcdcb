/* Four lanes, which the compiler turns into NEON on Arm and SSE2 on x86-64. */

#include "kernels.h"

#define LANES 4
#define TARGET
#define QUADS(rows, row, at) (*(const Quad *)(rows[row] + at))
#define IN_QUADS(a, b, c, d) a, b, c, d
#define STORE_FAR(place, value) (*(place) = (value))
#define FINISH_FAR()

#include "vectors.h"

const Vectors portable_vectors = {"portable", scale, clear_far, spectra};
