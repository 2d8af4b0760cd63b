/* The part of Jinja that chat templates use, configured as transformers configures it. */
#pragma once

#include "base/sizes.h"
#include "text/marked.h"

#include <time.h>

#define JINJA_MAX_SOURCE_BYTES (4 * MIB)
#define JINJA_MAX_OUTPUT_BYTES (32 * MIB)
#define JINJA_MAX_MEMORY_BYTES (512 * MIB) /* unless the caller sets another limit */
#define JINJA_MAX_STEPS 20000000
#define JINJA_MAX_DEPTH 400

struct jinja_template;

/* `origin` is what errors call the template. */
clinfer_status jinja_compile(struct text_view source, const char *origin,
                             struct jinja_template **compiled, clinfer_error *error);
void jinja_free(struct jinja_template *compiled);

/* A later variable replaces an earlier one of the same name. */
struct jinja_variable {
    const char *name;
    const json_t *value; /* NULL is none */
    /* Strings within are marked, except a "role" that is a plain word: templates build control
     * tokens from those. */
    bool from_message;
};

/* Appends to `out`. `max_memory` counts all that it ever allocates. */
clinfer_status jinja_render(const struct jinja_template *compiled,
                            const struct jinja_variable *variables, size_t variable_count,
                            time_t now, size_t max_memory, struct marked_bytes *out,
                            clinfer_error *error);
