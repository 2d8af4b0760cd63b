/* States that are a program's own buffers: nobody can replay them, so they are read, written and
 * rescued from a failing device. */
#pragma once

#include "runtime/scheduler_private.h"

/* The first backend that holds a state or a weight, or MAX_BACKENDS. */
static inline size_t state_home(const struct tensor *state)
{
    size_t backend = 0;
    while (backend < MAX_BACKENDS && !state->resident[backend])
        backend++;
    return backend;
}

/* Of a state that has a home. Both return when they are done. */
clinfer_status state_write(struct scheduler *scheduler, struct tensor *state, size_t offset,
                           const void *data, size_t size, clinfer_error *error);
clinfer_status state_read(struct scheduler *scheduler, struct tensor *state, size_t offset,
                          void *data, size_t size, clinfer_error *error);
/* Makes `storage`, which it takes over even on failure, the state's home. If the state had another,
 * its contents come along. */
clinfer_status state_adopt(struct scheduler *scheduler, struct tensor *state, size_t backend,
                           struct buffer *storage, clinfer_error *error);

/* These two are in scheduler.c. */

/* Reports that `subject` moves from a device to the CPU, or fails if that is forbidden. */
clinfer_status scheduler_excuse(struct scheduler *scheduler, size_t backend, const char *subject,
                                const char *why, clinfer_error *error);
/* As scheduler_recover, but gives the device up at once, and moves its states to the CPU. Those
 * that cannot be read are left without a home. */
clinfer_status scheduler_evacuate(struct scheduler *scheduler, clinfer_error *error);
