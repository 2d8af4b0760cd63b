/* Building and reading Jansson's values. NULL stands for being out of memory, and is passed on. */
#pragma once

#include "base/bytes.h"

#include <jansson.h>

/* A string from any bytes: those that are not UTF-8 become U+FFFD. For json_pack's "o". */
json_t *json_from_bytes(const char *text, size_t size);
json_t *json_from_text(const char *text);
/* null, unless the number is finite and above 0. */
json_t *json_from_measure(double value);

/* Takes `item` over. On failure it releases the array and leaves NULL. */
void json_append(json_t **array, json_t *item);
/* Takes both objects over, and returns the first with the members of the second. */
json_t *json_merge(json_t *object, json_t *more);
/* Appends the text of `value` and releases it. */
bool json_write(struct bytes *out, json_t *value, size_t flags);

/* "" or 0 if the object has no such member. */
const char *json_text_at(const json_t *object, const char *key);
double json_number_at(const json_t *object, const char *key);
