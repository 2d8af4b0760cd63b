#include "cli/serve/routes/fields.h"

#include "cli/support/options.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

struct fields fields_open(json_t *object, struct refusal *refusal)
{
    struct fields fields = {object, object ? json_copy(object) : json_object(), refusal, false};
    if (!fields.unread)
        refuse_no_memory(refusal);
    return fields;
}

bool fields_close_leniently(struct fields *fields)
{
    json_decref(fields->unread);
    fields->unread = NULL;
    return !fields->refusal->status;
}

static bool asks_for_nothing(const json_t *value)
{
    return !json_is_true(value) && json_number_value(value) == 0 && !json_string_length(value) &&
           !json_array_size(value) && !json_object_size(value);
}

bool fields_close_within(struct fields *fields, const char *parent)
{
    for (void *at = json_object_iter(fields->unread); at;
         at = json_object_iter_next(fields->unread, at)) {
        char name[sizeof fields->refusal->field];
        snprintf(name, sizeof name, "%s%s%s", parent, *parent ? "." : "", json_object_iter_key(at));
        if (!asks_for_nothing(json_object_iter_value(at)))
            refuse_field(fields->refusal, name, "is not supported");
    }
    return fields_close_leniently(fields);
}

bool fields_close(struct fields *fields)
{
    return fields_close_within(fields, "");
}

json_t *fields_take(struct fields *fields, const char *name)
{
    json_t *value = json_object_get(fields->object, name);
    json_object_del(fields->unread, name);
    bool blank = fields->textual && json_string_length(value) == 0;
    return json_is_null(value) || blank ? NULL : value;
}

/* What a form's text spells, as Python's and whisper.cpp's clients write it. */
static json_t *spelled_value(const char *text)
{
    if (strcasecmp(text, "true") == 0 || strcasecmp(text, "yes") == 0)
        return json_true();
    if (strcasecmp(text, "false") == 0 || strcasecmp(text, "no") == 0)
        return json_false();
    char *end;
    double number = strtod(text, &end);
    return !*end && isfinite(number) ? json_real(number) : json_string(text);
}

/* The caller releases it. */
static json_t *take_typed(struct fields *fields, const char *name)
{
    json_t *value = fields_take(fields, name);
    return value && fields->textual ? spelled_value(json_string_value(value)) : json_incref(value);
}

json_t *fields_object(struct fields *fields, const char *name)
{
    json_t *value = fields_take(fields, name);
    if (!value || json_is_object(value))
        return value;
    refuse_field(fields->refusal, name, "must be an object");
    return NULL;
}

json_t *fields_list(struct fields *fields, const char *name)
{
    json_t *value = fields_take(fields, name);
    if (!value || json_is_array(value))
        return value;
    refuse_field(fields->refusal, name, "must be a list");
    return NULL;
}

const char *fields_text(struct fields *fields, const char *name, const char *absent)
{
    const json_t *value = fields_take(fields, name);
    if (json_is_string(value))
        return json_string_value(value);
    if (value)
        refuse_field(fields->refusal, name, "must be a string");
    return absent;
}

static bool is_bit(const struct fields *fields, const json_t *value)
{
    double number = json_number_value(value);
    return fields->textual && json_is_number(value) && (number == 0 || number == 1);
}

bool fields_flag(struct fields *fields, const char *name, bool absent)
{
    json_t *value = take_typed(fields, name);
    bool flag = absent;
    if (json_is_boolean(value) || is_bit(fields, value))
        flag = json_is_true(value) || json_number_value(value) == 1;
    else if (value)
        refuse_field(fields->refusal, name, "must be true or false");
    json_decref(value);
    return flag;
}

float fields_number(struct fields *fields, const char *name, double least, double most,
                    float absent)
{
    json_t *value = take_typed(fields, name);
    double number = json_number_value(value);
    bool good = json_is_number(value) && number >= least && number <= most;
    if (value && !good)
        refuse_field(fields->refusal, name, "must be a number from %g to %g", least, most);
    json_decref(value);
    return good ? (float)number : absent;
}

int64_t fields_whole(struct fields *fields, const char *name, int64_t least, int64_t most,
                     int64_t absent)
{
    json_t *value = take_typed(fields, name);
    double real = json_real_value(value);
    bool whole_real = json_is_real(value) && real == floor(real) && fabs(real) < 0x1p53;
    int64_t number = whole_real ? (int64_t)real : json_integer_value(value);
    bool good = (whole_real || json_is_integer(value)) && number >= least && number <= most;
    if (value && !good)
        refuse_field(fields->refusal, name, "must be a whole number from %" PRId64 " to %" PRId64,
                     least, most);
    json_decref(value);
    return good ? number : absent;
}

int fields_choice(struct fields *fields, const char *name, const char *choices)
{
    const char *text = fields_text(fields, name, NULL);
    int index = text ? option_find_choice(choices, text) : 0;
    if (index >= 0)
        return index;
    refuse_field(fields->refusal, name, "must be one of: %s", choices);
    return 0;
}

void fields_ignore(struct fields *fields, const char *const *names)
{
    for (; *names; names++)
        fields_take(fields, *names);
}

static bool is_same(const struct fields *fields, json_t *value, json_t *wanted)
{
    if (json_is_boolean(wanted) && is_bit(fields, value))
        return json_is_true(wanted) == (json_number_value(value) == 1);
    if (json_is_number(value) && json_is_number(wanted))
        return json_number_value(value) == json_number_value(wanted);
    return json_equal(value, wanted);
}

void fields_expect_neutral(struct fields *fields, const struct neutral *options)
{
    for (; options->name; options++) {
        json_t *value = take_typed(fields, options->name);
        json_t *allowed = value ? json_loads(options->values, 0, NULL) : NULL;
        bool found = !value;
        for (size_t i = 0; i < json_array_size(allowed); i++)
            found |= is_same(fields, value, json_array_get(allowed, i));
        if (!found)
            refuse_field(fields->refusal, options->name, "is not supported, except as one of %s",
                         options->values);
        json_decref(allowed);
        json_decref(value);
    }
}
