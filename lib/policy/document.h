/* YAML from a file that may be careless or hostile. */
#pragma once

#include "base/error.h"

#include <yaml.h>

/* Loads the only document, after checking its depth and its size with aliases expanded. */
clinfer_status document_load(const char *path, const char *text, size_t size,
                             yaml_document_t *document, clinfer_error *error);

/* Fills `error` with "PATH:LINE" and the cause, and returns CLINFER_ERROR_INPUT. */
clinfer_status document_fail(clinfer_error *error, const char *path, size_t line, const char *why,
                             ...) PRINTF_LIKE(4);
