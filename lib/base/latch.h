/* Keeping the first of many failures, so that a series of steps is checked once, at its end.
 * A latch is an error that starts zeroed and is never NULL. */
#pragma once

#include "base/error.h"

#include <stdbool.h>

static inline bool latched(const clinfer_error *latch)
{
    return latch->status != CLINFER_OK;
}

/* error_set, unless an earlier failure is there. */
#define LATCH(latch, ...) (latched(latch) ? (void)0 : error_set(latch, __VA_ARGS__))
#define LATCH_MEMORY(latch, what) LATCH(latch, CLINFER_ERROR_MEMORY, what, "out of memory")

/* Returns its status, and copies a failure to the caller's `error`, which may be NULL. */
static inline clinfer_status latch_report(const clinfer_error *latch, clinfer_error *error)
{
    if (latched(latch) && error)
        *error = *latch;
    return latch->status;
}
