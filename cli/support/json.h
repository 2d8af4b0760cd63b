/* JSON results, built with Jansson. */
#pragma once

#include <clinfer/report.h>

#include <jansson.h>
#include <stdint.h>

/* A JSON string from any bytes: those that are not UTF-8 become U+FFFD. For json_pack's "o". */
json_t *json_from_bytes(const char *text, size_t size);
json_t *json_from_text(const char *text);
json_t *json_from_ids(const int32_t *ids, size_t count);

/* Takes `item` over. Out of memory, it releases the array and leaves NULL, which json_pack and
 * json_print then pass on. */
void json_append(json_t **array, json_t *item);

/* Writes one line to stdout and releases `value`. NULL is reported as out of memory. */
int json_print(json_t *value);
/* The same, after adding the key "backend" that every computing command has. */
int json_print_with_backend(json_t *result, const clinfer_report *report);
