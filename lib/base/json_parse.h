/* Jansson's parser, which on its own calls most failed allocations a syntax error. */
#pragma once

#include <errno.h>
#include <jansson.h>
#include <stdbool.h>
#include <stdio.h>

static inline json_t *json_parse(const char *text, size_t size, size_t flags, json_error_t *problem)
{
    errno = 0;
    json_t *value = json_loadb(text, size, flags, problem);
    if (!value && errno == ENOMEM) {
        snprintf(problem->text, sizeof problem->text, "out of memory");
        problem->text[JSON_ERROR_TEXT_LENGTH - 1] = json_error_out_of_memory;
    }
    return value;
}

static inline bool json_ran_out(const json_t *value, const json_error_t *problem)
{
    return !value && json_error_code(problem) == json_error_out_of_memory;
}
