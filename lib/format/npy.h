/* NumPy's .npy files. */
#pragma once

#include "base/arena.h"
#include "base/bytes.h"
#include "format/array.h"

bool npy_has_magic(const void *data, size_t size);
/* The array points into `data`, or into the arena if it had to be reordered. */
clinfer_status npy_parse(const char *path, const void *data, size_t size, struct arena *arena,
                         struct array *array, clinfer_error *error);
/* What precedes the array's data in a file. */
void npy_append_header(struct bytes *out, const struct array *array);
