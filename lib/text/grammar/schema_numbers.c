#include "text/grammar/schema_numbers.h"

#include "base/sizes.h"
#include "text/grammar/regular.h"

#include <float.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

/* So that a number ends. */
#define WHOLE_DIGITS 19
#define FRACTION_DIGITS 24
#define MAX_UNITS 999
#define MAX_PLACES 6

struct decimal {
    char digits[DBL_MAX_10_EXP - DBL_MIN_10_EXP + DBL_DECIMAL_DIG];
    size_t whole, count; /* the digits before the point, and all */
};

static long double value_of(const json_t *number)
{
    return json_is_integer(number) ? (long double)json_integer_value(number)
                                   : json_real_value(number);
}

static struct decimal decimal_of(long double magnitude)
{
    struct decimal decimal;
    char text[sizeof decimal.digits];
    bool whole = magnitude == floorl(magnitude);
    int places = whole ? 0 : (int)fmaxl(1, -log10l(magnitude));
    do
        snprintf(text, sizeof text, "%.*Lf", places, magnitude);
    while (!whole && strtod(text, NULL) != magnitude &&
           ++places < DBL_DECIMAL_DIG * 2 - DBL_MIN_10_EXP);
    /* The point between them is the locale's. */
    decimal.whole = strspn(text, "0123456789");
    size_t fraction =
        strspn(text + decimal.whole + strcspn(text + decimal.whole, "0123456789"), "0123456789");
    decimal.count = decimal.whole + fraction;
    memcpy(decimal.digits, text, decimal.whole);
    memcpy(decimal.digits + decimal.whole, text + strlen(text) - fraction, fraction);
    return decimal;
}

node_id numbers_literal(struct grammar *grammar, const json_t *value)
{
    struct decimal decimal = decimal_of(fabsl(value_of(value)));
    struct text_view digits = {decimal.digits, decimal.count};
    node_id fraction = grammar_literal(grammar, view_slice(digits, decimal.whole, decimal.count));
    node_id point = grammar_symbol(grammar, '.');
    effort_spend(grammar->effort, 64 + 16 * decimal.count);
    if (fraction != EMPTY)
        fraction = CHAIN(grammar, point, fraction);
    else if (json_is_real(value))
        fraction = grammar_optional(grammar, CHAIN(grammar, point, grammar_symbol(grammar, '0')));
    return CHAIN(grammar, value_of(value) < 0 ? grammar_symbol(grammar, '-') : EMPTY,
                 grammar_literal(grammar, view_slice(digits, 0, decimal.whole)), fraction);
}

/* The nearest double inside an exclusive bound, since a reader rounds to doubles. */
static long double highest_least(const struct applied *applied, const char *inclusive,
                                 const char *exclusive, int sign)
{
    long double least = -INFINITY;
    for (size_t i = 0; i < applied->count; i++) {
        const json_t *closed = json_object_get(applied->schemas[i], inclusive);
        const json_t *open = json_object_get(applied->schemas[i], exclusive);
        open = json_is_true(open) ? closed : open; /* as draft 4 spells it */
        if (closed)
            least = fmaxl(least, sign * value_of(closed));
        if (!json_is_number(open))
            continue;
        long double bound = sign * value_of(open), next = nextafter((double)bound, INFINITY);
        least = fmaxl(least, fabsl(bound) < 0x1p63L ? fminl(next, floorl(bound) + 1) : next);
    }
    return least;
}

struct interval numbers_interval(const struct applied *applied)
{
    return (struct interval){highest_least(applied, "minimum", "exclusiveMinimum", 1),
                             -highest_least(applied, "maximum", "exclusiveMaximum", -1)};
}

static node_id some_digits(struct grammar *grammar, size_t least, size_t most)
{
    return grammar_repeat(grammar, grammar_range(grammar, '0', '9'), (uint32_t)least,
                          (uint32_t)most);
}

/* Among numbers without a sign, an exponent or leading zeros. */
static node_id greater(struct grammar *grammar, long double magnitude, bool or_equal)
{
    struct decimal bound = decimal_of(magnitude);
    node_id any = some_digits(grammar, 0, UNBOUNDED), point = grammar_symbol(grammar, '.');
    node_id fraction = grammar_optional(grammar, CHAIN(grammar, point, any));
    node_id rest = or_equal ? any : CHAIN(grammar, any, grammar_range(grammar, '1', '9'), any);
    for (size_t i = bound.count; i--;) {
        uint32_t digit = (uint32_t)bound.digits[i];
        if (i + 1 == bound.whole)
            rest = grammar_choice(grammar, CHAIN(grammar, point, rest),
                                  or_equal && bound.whole == bound.count ? EMPTY : NOTHING);
        size_t left = size_less(bound.whole, i + 1);
        node_id open =
            i < bound.whole ? CHAIN(grammar, some_digits(grammar, left, left), fraction) : any;
        rest = grammar_choice(grammar, CHAIN(grammar, grammar_symbol(grammar, digit), rest),
                              CHAIN(grammar, grammar_range(grammar, digit + 1, '9'), open));
    }
    return grammar_choice(
        grammar, rest, CHAIN(grammar, some_digits(grammar, bound.whole + 1, UNBOUNDED), fraction));
}

/* Its significant digits, which end so many places after the point or zeros before it. */
struct step {
    size_t units, places, zeros;
};

/* 0 units after a failure. */
static struct step step_of(const struct applied *applied, const json_t *value)
{
    struct decimal decimal = decimal_of(fabsl(value_of(value)));
    struct step step = {.places = decimal.count - decimal.whole};
    while (step.zeros + 1 < decimal.count && decimal.digits[decimal.count - 1 - step.zeros] == '0')
        step.zeros++;
    for (size_t i = 0; i < decimal.count - step.zeros; i++)
        step.units = size_min(step.units * 10 + (size_t)(decimal.digits[i] - '0'), MAX_UNITS + 1);
    if (value_of(value) > 0 && step.units <= MAX_UNITS && step.places <= MAX_PLACES)
        return step;
    applied_refuse(applied, "multipleOf",
                   "can be enforced only above 0, with up to 3 significant digits and 6 places");
    return (struct step){0};
}

/* A rule for each remainder, before the point and at each place after it. */
static node_id multiples(struct grammar *grammar, struct step step)
{
    size_t units = step.units, count = units * (step.places + 2);
    node_id rules[MAX_UNITS * (MAX_PLACES + 2)] = {NOTHING};
    for (size_t i = 0; i < count; i++)
        rules[i] = grammar_rule(grammar, view_of(""));
    node_id zero = grammar_symbol(grammar, '0'), point = grammar_symbol(grammar, '.');
    node_id zeros = grammar_repeat(grammar, zero, (uint32_t)step.zeros, (uint32_t)step.zeros);
    for (size_t i = 0; i < count; i++) {
        size_t stage = i / units, remainder = i % units, padded = remainder;
        for (size_t place = size_less(stage, 1); place < step.places; place++)
            padded = padded * 10 % units;
        node_id body = padded ? NOTHING : EMPTY;
        if (!stage)
            body = CHAIN(grammar, zeros,
                         grammar_choice(grammar, body, CHAIN(grammar, point, rules[units + i])));
        for (uint32_t digit = 0; digit < 10; digit++) {
            size_t next = (stage ? stage + 1 : 0) * units + (remainder * 10 + digit) % units;
            node_id then = stage <= step.places ? rules[next] : digit ? NOTHING : rules[i];
            body = grammar_choice(grammar, body,
                                  CHAIN(grammar, grammar_symbol(grammar, '0' + digit), then));
        }
        grammar_define(grammar, rules[i], body);
    }
    node_id fraction = grammar_optional(
        grammar, CHAIN(grammar, point, grammar_repeat(grammar, zero, 0, UNBOUNDED)));
    return grammar_choice(grammar, rules[0], CHAIN(grammar, zero, fraction));
}

static node_id plain_number(struct grammar *grammar, size_t whole_digits, size_t fraction_digits)
{
    node_id whole = grammar_choice(grammar, grammar_symbol(grammar, '0'),
                                   CHAIN(grammar, grammar_range(grammar, '1', '9'),
                                         some_digits(grammar, 0, whole_digits - 1)));
    node_id fraction =
        CHAIN(grammar, grammar_symbol(grammar, '.'), some_digits(grammar, 1, fraction_digits));
    return CHAIN(grammar, whole, grammar_optional(grammar, fraction));
}

/* Those of one sign. Zero counts as positive. */
static node_id magnitudes(struct grammar *grammar, const struct applied *applied,
                          struct interval interval, bool integers, bool negative)
{
    long double least = fmaxl(interval.least, 0), most = interval.most;
    if (integers) {
        least = ceill(least);
        most = floorl(most);
    }
    if (least > most || least > DBL_MAX)
        return NOTHING;
    size_t whole = size_max(WHOLE_DIGITS, decimal_of(fabsl(least)).whole + 1);
    size_t zeros = most > 0 && most < 1 ? (size_t)-log10l(most) : 0;
    node_id node = plain_number(grammar, whole, integers ? 0 : FRACTION_DIGITS + zeros);
    if (least > 0 || negative)
        node = regular_intersect(grammar, node, greater(grammar, fabsl(least), least > 0));
    if (most <= DBL_MAX)
        node = regular_subtract(grammar, node, greater(grammar, fabsl(most), false));
    for (size_t i = 0; i < applied->count; i++) {
        const json_t *step = json_object_get(applied->schemas[i], "multipleOf");
        if (step)
            node = regular_intersect(grammar, node, multiples(grammar, step_of(applied, step)));
    }
    return node;
}

node_id numbers_language(struct grammar *grammar, const struct applied *applied, bool integers)
{
    struct interval interval = numbers_interval(applied);
    node_id minus = grammar_symbol(grammar, '-');
    if (integers || interval.least > -INFINITY || interval.most < INFINITY ||
        applied_find(applied, "multipleOf")) {
        struct interval mirrored = {-interval.most, -interval.least};
        node_id negative = magnitudes(grammar, applied, mirrored, integers, true);
        return grammar_choice(grammar, magnitudes(grammar, applied, interval, integers, false),
                              CHAIN(grammar, minus, negative));
    }
    node_id letter =
        grammar_choice(grammar, grammar_symbol(grammar, 'e'), grammar_symbol(grammar, 'E'));
    node_id sign = grammar_choice(grammar, minus, grammar_symbol(grammar, '+'));
    node_id exponent =
        CHAIN(grammar, letter, grammar_optional(grammar, sign), some_digits(grammar, 1, 2));
    return CHAIN(grammar, grammar_optional(grammar, minus),
                 plain_number(grammar, WHOLE_DIGITS, FRACTION_DIGITS),
                 grammar_optional(grammar, exponent));
}

static bool is_multiple(const struct applied *applied, const json_t *value, struct step step)
{
    struct decimal decimal = decimal_of(fabsl(value_of(value)));
    size_t end = size_less(decimal.whole + step.places, step.zeros), remainder = 0;
    for (size_t i = 0; step.units && i < size_max(end, decimal.count); i++) {
        size_t digit = i < decimal.count ? (size_t)(decimal.digits[i] - '0') : 0;
        remainder = i < end ? (remainder * 10 + digit) % step.units : remainder + digit;
    }
    return effort_spend(applied->effort, 16 * decimal.count) && !remainder;
}

bool numbers_admit(const struct applied *applied, const json_t *value)
{
    struct interval interval = numbers_interval(applied);
    bool admits = value_of(value) >= interval.least && value_of(value) <= interval.most;
    for (size_t i = 0; admits && i < applied->count; i++) {
        const json_t *step = json_object_get(applied->schemas[i], "multipleOf");
        admits = !step || is_multiple(applied, value, step_of(applied, step));
    }
    return admits;
}
