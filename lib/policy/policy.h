/* The policy file. */
#pragma once

#include "base/arena.h"

#include <stdbool.h>
#include <stdint.h>

/* An entry of `prefer` or `avoid`. Absent texts are NULL. */
struct policy_rule {
    const char *platform, *device, *min_driver, *reason;
    size_t line;
};

struct policy_word {
    const char *text;
    size_t line;
};

struct policy_variable {
    const char *name, *value;
};

/* Zeroed means no policy. */
struct policy {
    const char *path; /* NULL if there is no file */
    struct policy_rule *prefer, *avoid;
    struct policy_word *cpu_ops;
    struct policy_variable *variables;
    size_t prefer_count, avoid_count, cpu_op_count, variable_count;
    bool forbid_fallback;
    uint64_t memory_limit; /* 0: none */
    struct arena arena;
};

/* Reads `path`, or if that is NULL the first file that exists in the usual places, if any. */
clinfer_status policy_load(const char *path, struct policy *policy, clinfer_error *error);
/* `path` is only for messages. */
clinfer_status policy_parse(const char *path, const char *text, size_t size, struct policy *policy,
                            clinfer_error *error);
void policy_free(struct policy *policy);
