/* Reading the options of a request. Each is crossed off as it is read, and what is left at the end
 * is refused unless it is false, 0 or empty, so none can be ignored by accident. A null counts as
 * absent. */
#pragma once

#include "cli/serve/refusal.h"

#include <jansson.h>
#include <stdint.h>

struct fields {
    json_t *object, *unread;
    struct refusal *refusal;
    bool textual; /* from a form, where numbers and flags are text too */
};

/* `object` may be NULL, and must outlast what is read from it. */
struct fields fields_open(json_t *object, struct refusal *refusal);
/* False if anything was refused, here or earlier. */
bool fields_close(struct fields *fields);
/* The same for the members of the option `parent`. */
bool fields_close_within(struct fields *fields, const char *parent);
/* The same, but passes over what was not read. */
bool fields_close_leniently(struct fields *fields);

/* NULL if absent. The others return `absent` then, and also after refusing a value. */
json_t *fields_take(struct fields *fields, const char *name);
json_t *fields_object(struct fields *fields, const char *name);
json_t *fields_list(struct fields *fields, const char *name);
const char *fields_text(struct fields *fields, const char *name, const char *absent);
bool fields_flag(struct fields *fields, const char *name, bool absent);
float fields_number(struct fields *fields, const char *name, double least, double most,
                    float absent);
int64_t fields_whole(struct fields *fields, const char *name, int64_t least, int64_t most,
                     int64_t absent);
/* The index in `choices`, which are separated by spaces; the first is the default. */
int fields_choice(struct fields *fields, const char *name, const char *choices);

/* Options that change no result; the list ends with NULL. */
void fields_ignore(struct fields *fields, const char *const *names);

/* An option that is not implemented. `values` is a JSON array of those that turn it off. */
struct neutral {
    const char *name, *values;
};

/* The list ends with {0}. */
void fields_expect_neutral(struct fields *fields, const struct neutral *options);
