/* Telling users what they really have, when a file is not what it should be. */
#pragma once

#include "base/error.h"

#include <stdbool.h>
#include <stddef.h>

/* If the contents are recognisably something else than `expected` ("a GGUF file"), fills `error`
 * with an input error that says what, and returns true. */
bool file_kind_explain(const char *path, const void *data, size_t size, const char *expected,
                       clinfer_error *error);

/* The input error for a file that ends within `part` ("its header"). */
clinfer_status file_truncated(const char *path, size_t size, const char *part,
                              clinfer_error *error);
