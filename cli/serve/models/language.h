/* The language model. Only its decoder is unloaded, so any thread may tokenize at any time. */
#pragma once

#include "cli/serve/models/resident.h"
#include "cli/support/input.h"

struct language {
    struct resident resident;
    struct runner *runner; /* set before resident_open */
    struct generator *generator;
    struct bytes template_file;
    const char *chat_template;
    size_t context, slots; /* as settled by the first load */
    double device_share;   /* of its layers, then */
};

extern const struct resident_calls language_calls;

/* After `open`: whether it fits beside the loaded models, whose weights have `other_bytes`. */
bool language_has_room(const struct language *language, size_t other_bytes);
/* Refuses the template variables that would have no effect. `variables` may be NULL. */
bool language_check_variables(json_t *variables, struct refusal *refusal);
