/* Fills the rows of a batch on several threads.
 *
 * Shards are read with pread and never mapped, so one that is cut is a short read, not a signal.
 */

#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "kernels.h"

/* A piece stays in the cache from its read to its last use. */
#define PIECE (64 * 1024)
#define MOST_THREADS 64

typedef struct {
    const Batch *batch;
    atomic_size_t next_row;
} Shared;

static int64_t read_piece(const Job *job, size_t at, size_t size, uint8_t *out) {
    for (size_t done = 0; done < size;) {
        ssize_t got = pread(job->file, out + done, size - done, job->offset + at + done);
        if (got == 0) return CUT_SHORT;
        if (got < 0 && errno != EINTR) return -errno;
        done += MAX(got, 0);
    }
    return DONE;
}

/* TFRecord stores its sums turned and shifted. */
static int64_t compared(const Job *job, uint32_t crc) {
    uint32_t masked = (crc >> 15 | crc << 17) + 0xA282EAD8;
    return job->length && masked == job->checksum ? DONE : WRONG_CHECKSUM;
}

int64_t read_record(const Job *job, Crc32c *crc32c, uint8_t *out) {
    uint32_t crc = 0;
    for (size_t at = 0, length = job->length; at < length; at += 8 * PIECE) {
        size_t size = MIN(length - at, 8 * PIECE);
        int64_t status = read_piece(job, at, size, out + at);
        if (status != DONE) return status;
        crc = crc32c(crc, out + at, size);
    }
    return compared(job, crc);
}

/* Checks all of a record, and keeps the wanted part. PCM16 becomes floats. */
static int64_t read_wanted(const Batch *batch, const Job *job, uint8_t *piece, uint8_t *out) {
    size_t first = job->first, last = first + job->size, length = job->length;
    uint32_t crc = 0;
    /* No piece ends inside a sample. */
    for (size_t at = 0, end = PIECE - first % 2; at < length; at = end, end += PIECE) {
        end = MIN(end, length);
        int64_t status = read_piece(job, at, end - at, piece);
        if (status != DONE) return status;
        crc = batch->crc32c(crc, piece, end - at);
        size_t from = MAX(at, first), to = MIN(end, last);
        if (from < to && job->is_pcm16)
            batch->vectors->scale(piece + (from - at), (to - from) / 2,
                                  (float *)out + (from - first) / 2, !batch->plan);
        else if (from < to)
            memcpy(out + (from - first), piece + (from - at), to - from);
    }
    return compared(job, crc);
}

/* Puts a row's samples in `out`, and returns their bytes. */
static size_t put_samples(const Batch *batch, size_t row, uint8_t *piece, uint8_t *out) {
    size_t samples = batch->samples;
    if (batch->jobs) {
        Job *job = batch->jobs + row;
        job->status = read_wanted(batch, job, piece, out);
        return job->status == DONE ? job->size << job->is_pcm16 : 0;
    }
    if (batch->is_pcm16)
        batch->vectors->scale(batch->audio + 2 * samples * row, samples, (float *)out, false);
    else
        memcpy(out, batch->audio + 4 * samples * row, 4 * samples);
    return 4 * samples;
}

/* A thread that gets no memory leaves its rows to the others. */
static void *fill_rows(void *argument) {
    Shared *shared = argument;
    const Batch *batch = shared->batch;
    const Plan *plan = batch->plan;
    size_t extra = plan ? scratch_bytes(plan) + (batch->samples + plan->window) * sizeof(float) : 0;
    void *memory;
    if (posix_memalign(&memory, 64, PIECE + extra)) return NULL;
    uint8_t *piece = memory, *scratch = piece + PIECE;
    for (size_t row; (row = atomic_fetch_add(&shared->next_row, 1)) < batch->rows;) {
        uint8_t *out = batch->out + row * batch->row_bytes;
        uint8_t *samples = plan ? scratch + scratch_bytes(plan) : out;
        size_t size = put_samples(batch, row, piece, samples);
        if (!plan) {
            batch->vectors->clear_far(out + size, batch->row_bytes - size);
            continue;
        }
        memset(samples + size, 0, plan->window * sizeof(float));
        batch->vectors->spectra(plan, (float *)samples, size / sizeof(float), (float *)out,
                                batch->row_bytes / sizeof(float) / plan->width, scratch);
    }
    free(memory);
    return NULL;
}

/* Threads last for one call, so there is nothing to fix after a fork, or to stop at exit. */
bool fill_batch(const Batch *batch, size_t threads) {
    Shared shared = {batch, 0};
    pthread_t helpers[MOST_THREADS];
    size_t started = 0;
    threads = MIN(MIN(threads, batch->rows), MOST_THREADS);
    while (started + 1 < threads && !pthread_create(helpers + started, NULL, fill_rows, &shared))
        started++;
    fill_rows(&shared);
    while (started) pthread_join(helpers[--started], NULL);
    return shared.next_row >= batch->rows;
}
