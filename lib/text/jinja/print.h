/* Values as text, exactly as Python writes them. */
#pragma once

#include "text/jinja/value.h"

/* str() */
void print_value(struct machine *machine, struct value value, struct marked_bytes *out);
struct marked_view value_to_string(struct machine *machine, struct value value);
/* repr() */
void print_representation(struct machine *machine, struct value value, struct marked_bytes *out);

/* The arguments of json.dumps(). */
struct json_style {
    bool ensure_ascii, sort_keys, indented;
    struct marked_view indent, item_separator, key_separator;
};

void print_json(struct machine *machine, struct value value, const struct json_style *style,
                struct marked_bytes *out);
