/* Whole files, mapped into memory. Errors name the path. */
#pragma once

#include "base/error.h"

#include <stddef.h>
#include <stdint.h>

/* A copy, which nothing that is done to the file can change; or the file in place, which whoever
 * reads it checks with base/watch.h. */
struct mapping {
    const unsigned char *data; /* NULL for an empty file */
    size_t size;
    size_t copied; /* bytes at its start */
};

/* For a reader that should need only the first `wanted` bytes, at least 1: no more are copied. */
clinfer_status file_map_start(const char *path, size_t wanted, struct mapping *mapping,
                              clinfer_error *error);

static inline clinfer_status file_map(const char *path, struct mapping *mapping,
                                      clinfer_error *error)
{
    return file_map_start(path, SIZE_MAX, mapping, error);
}

void file_unmap(struct mapping *mapping);
/* Gives back the memory behind part of a file in place; reading it again loads it from the file. */
void file_release_pages(const void *data, size_t size);
/* Gives back the whole pages within any memory that will not be read again, a copy's too. */
void memory_discard(const void *data, size_t size);
