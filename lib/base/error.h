/* Filling the caller's error. */
#pragma once

#include <clinfer/status.h>

#define PRINTF_LIKE(format_index) __attribute__((format(printf, format_index, (format_index) + 1)))

void error_set(clinfer_error *error, clinfer_status status, const char *what, const char *why, ...)
    PRINTF_LIKE(4);
void error_hint(clinfer_error *error, const char *hint, ...) PRINTF_LIKE(2);

/* Fills `error` and evaluates to `status`: return FAIL(error, status, what, why, ...). */
#define FAIL(error, status, ...) (error_set(error, status, __VA_ARGS__), (clinfer_status)(status))
#define FAIL_MEMORY(error, what) FAIL(error, CLINFER_ERROR_MEMORY, what, "out of memory")
