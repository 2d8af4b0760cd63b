/* Option structs start with their size, so that callers built with other headers still work.
 * A new member must lie past the released size: older callers may leave anything in the padding. */
#pragma once

#include "base/error.h"
#include "base/sizes.h"

#include <string.h>

/* Copies the caller's struct, which may be NULL, older or newer. Members it lacks are zero. */
static inline clinfer_status sized_copy(void *copy, size_t size, const void *given,
                                        const char *type_name, clinfer_error *error)
{
    memset(copy, 0, size);
    if (!given)
        return CLINFER_OK;
    size_t given_size;
    memcpy(&given_size, given, sizeof given_size);
    if (given_size < sizeof given_size)
        return FAIL(error, CLINFER_ERROR_INPUT, type_name, "its size member is not set");
    memcpy(copy, given, size_min(size, given_size));
    return CLINFER_OK;
}

/* Declares `copy` as that copy of `given`, or returns the error. */
#define COPY_OR_RETURN(error, type, copy, given)                                                   \
    type copy; /* NOLINT(bugprone-macro-parentheses) */                                            \
    if (sized_copy(&(copy), sizeof(copy), given, #type, error) != CLINFER_OK)                      \
    return CLINFER_ERROR_INPUT
