/* The JSON files of a model folder. */
#pragma once

#include "base/error.h"

#include <jansson.h>
#include <stdbool.h>

/* The file must hold an object. A missing file that is not `required` gives NULL. */
clinfer_status json_file_read(const char *path, bool required, json_t **object,
                              clinfer_error *error);
/* The same for a file that may be missing and holds a list. */
clinfer_status json_file_read_list(const char *path, json_t **list, clinfer_error *error);
/* The contents of such a file, which must be of this type: an object or a list. */
clinfer_status json_file_parse(const char *path, const char *text, size_t size, json_type type,
                               json_t **object, clinfer_error *error);
