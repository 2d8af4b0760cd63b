/* The parsers of option values. The CLI never sets LC_NUMERIC, so the decimal mark is a point. */
#include "base/sizes.h"
#include "base/text.h"
#include "cli/support/options.h"

#include <float.h>
#include <limits.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

/* Beyond this, a double no longer holds every whole number. */
#define LARGEST_WHOLE 0x1p53

static char expectation[256];

const char *option_flag(const struct option_row *row, const char *text, void *field)
{
    (void)row, (void)text;
    *(bool *)field = true;
    return NULL;
}

const char *option_text(const struct option_row *row, const char *text, void *field)
{
    (void)row;
    *(const char **)field = text;
    return NULL;
}

const char *option_list(const struct option_row *row, const char *text, void *field)
{
    (void)row;
    struct text_list *list = field;
    size_t limit = COUNT_OF(list->items);
    if (list->count == limit) {
        snprintf(expectation, sizeof expectation, "at most %zu of these", limit);
        return expectation;
    }
    list->items[list->count++] = text;
    return NULL;
}

/* Leaves `*value` at 0 on failure. */
static const char *parse_number(const struct option_row *row, const char *text, bool whole,
                                double type_limit, double *value)
{
    double maximum = row->maximum != 0 ? row->maximum : type_limit;
    char *end;
    *value = strtod(text, &end);
    bool plain = !text[strspn(text, whole ? "+-0123456789" : "+-0123456789.eE")];
    if (plain && end != text && !*end && *value >= row->minimum && *value <= maximum)
        return NULL;
    const char *kind = whole ? "a whole number" : "a number";
    if (row->maximum != 0 || *value > maximum)
        snprintf(expectation, sizeof expectation, "%s from %.16g to %.16g", kind, row->minimum,
                 maximum);
    else
        snprintf(expectation, sizeof expectation, "%s, %.16g or more", kind, row->minimum);
    *value = 0;
    return expectation;
}

#define NUMBER_PARSER(name, type, whole, type_limit)                                               \
    const char *name(const struct option_row *row, const char *text, void *field)                  \
    {                                                                                              \
        double value;                                                                              \
        const char *expected = parse_number(row, text, whole, type_limit, &value);                 \
        *(type *)field = (type)value;                                                              \
        return expected;                                                                           \
    }

NUMBER_PARSER(option_int, int, true, INT_MAX)
NUMBER_PARSER(option_unsigned, unsigned, true, UINT_MAX)
NUMBER_PARSER(option_unsigned_long, unsigned long, true, fmin(LARGEST_WHOLE - 1, (double)ULONG_MAX))
NUMBER_PARSER(option_float, float, false, FLT_MAX)

const char *option_no_budget(const struct option_row *row, const char *text, void *field)
{
    (void)row;
    *(bool *)field = strcmp(text, "0") == 0;
    return *(bool *)field || strcmp(text, "-1") == 0 ? NULL : "0 or -1";
}

const char *option_count_or_none(const struct option_row *row, const char *text, void *field)
{
    if (!option_unsigned_long(row, strcmp(text, "-1") == 0 ? "0" : text, field))
        return NULL;
    size_t length = strlen(expectation);
    snprintf(expectation + length, sizeof expectation - length, ", or -1");
    return expectation;
}

int option_find_choice(const char *choices, const char *text)
{
    return text_find_word(choices, text, strlen(text));
}

const char *option_choice(const struct option_row *row, const char *text, void *field)
{
    int index = option_find_choice(row->choices, text);
    if (index >= 0) {
        *(int *)field = index;
        return NULL;
    }
    snprintf(expectation, sizeof expectation, "one of: %s", row->choices);
    return expectation;
}

const char *option_named_choice(const struct option_row *row, const char *text, void *field)
{
    *(const char **)field = text;
    return option_choice(row, text, &(int){0});
}

const char *option_ignored(const struct option_row *row, const char *text, void *field)
{
    (void)field;
    return *text ? option_choice(row, text, &(int){0}) : NULL;
}
