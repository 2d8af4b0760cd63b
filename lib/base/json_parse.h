/* Jansson's parser, which on its own calls most failed allocations a syntax error, and takes up to
 * 70 times the size of its text. */
#pragma once

#include "base/json_cost.h"

#include <errno.h>
#include <jansson.h>
#include <stdbool.h>
#include <stdio.h>

/* Several times what the tokenizer.json of a large vocabulary takes. */
#define JSON_MAX_MIB 1024

/* Refuses values that would take more than `mib` MiB. */
static inline json_t *json_parse_within(size_t mib, const char *text, size_t size, size_t flags,
                                        json_error_t *problem)
{
    if (json_cost(text, size) > mib << 20) {
        *problem = (json_error_t){.line = 1};
        snprintf(problem->text, sizeof problem->text,
                 "too many values: they would take more than the limit of %zu MiB", mib);
        return NULL;
    }
    errno = 0;
    json_t *value = json_loadb(text, size, flags, problem);
    if (!value && errno == ENOMEM) {
        snprintf(problem->text, sizeof problem->text, "out of memory");
        problem->text[JSON_ERROR_TEXT_LENGTH - 1] = json_error_out_of_memory;
    }
    return value;
}

static inline json_t *json_parse(const char *text, size_t size, size_t flags, json_error_t *problem)
{
    return json_parse_within(JSON_MAX_MIB, text, size, flags, problem);
}

static inline bool json_ran_out(const json_t *value, const json_error_t *problem)
{
    return !value && json_error_code(problem) == json_error_out_of_memory;
}
