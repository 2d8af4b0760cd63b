/* Errors about audio. They are returned and not printed, since a server sends them to a client. */
#pragma once

#include "cli/support/terminal.h"

#include <clinfer/status.h>

void audio_error_set(clinfer_error *error, clinfer_status status, const char *name, const char *why,
                     ...) PRINTF_LIKE(4);

/* Fills `error` and evaluates to `status`. */
#define AUDIO_FAIL(error, status, ...)                                                             \
    (audio_error_set(error, status, __VA_ARGS__), (clinfer_status)(status))
#define AUDIO_FAIL_MEMORY(error, name)                                                             \
    AUDIO_FAIL(error, CLINFER_ERROR_MEMORY, name, "out of memory")
