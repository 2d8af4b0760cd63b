/* JSON results, built with Jansson. */
#pragma once

#include "base/json.h"

#include <clinfer/report.h>

#include <stdint.h>

json_t *json_from_ids(const int32_t *ids, size_t count);

/* Writes one line to stdout and releases `value`. NULL is reported as out of memory. */
int json_print(json_t *value);
/* The same, after adding the key "backend" that every computing command has. */
int json_print_with_backend(json_t *result, const clinfer_report *report);
