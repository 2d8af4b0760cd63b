/* JSON results, built with Jansson. */
#pragma once

#include <jansson.h>

/* A JSON string from any bytes: those that are not UTF-8 become U+FFFD. For json_pack's "o". */
json_t *json_from_bytes(const char *text, size_t size);
json_t *json_from_text(const char *text);

/* Writes one line to stdout and releases `value`. NULL is reported as out of memory. */
int json_print(json_t *value);
