/* What the parts of the schema compiler share: the schemas that apply to one value. */
#pragma once

#include "text/grammar/grammar.h"

#define MAX_APPLIED 64

enum {
    IS_NULL = 1 << 0,
    IS_BOOLEAN = 1 << 1,
    IS_INTEGER = 1 << 2,
    IS_FRACTION = 1 << 3,
    IS_STRING = 1 << 4,
    IS_ARRAY = 1 << 5,
    IS_OBJECT = 1 << 6,
    IS_NUMBER = IS_INTEGER | IS_FRACTION,
    IS_ANY = (1 << 7) - 1,
};

/* The value must be valid under all of them. The array of an anyOf or oneOf among them says that
 * one of its branches is there too. */
struct applied {
    struct effort *effort;
    const json_t *root;
    const char *place; /* the name of the nearest property, for errors; or NULL */
    const json_t *schemas[MAX_APPLIED];
    size_t count;
};

/* None yet, for a part of that value. */
struct applied applied_inside(const struct applied *outer, const char *place);
/* Checks a schema, which may be NULL, and adds it with those of its $ref and allOf. */
void applied_add(struct applied *applied, const json_t *schema);
void applied_refuse(const struct applied *applied, const char *keyword, const char *problem);

/* The first value that any of them has for a keyword, or NULL. */
json_t *applied_find(const struct applied *applied, const char *keyword);
/* The tightest of the counts, or 0 and UNBOUNDED. */
uint32_t applied_least(const struct applied *applied, const char *keyword);
uint32_t applied_most(const struct applied *applied, const char *keyword);

unsigned type_of_value(const json_t *value);
/* Unless `exactly`, any two arrays may, and any two objects. */
bool values_may_equal(const json_t *one, const json_t *other, bool exactly);
unsigned applied_types(const struct applied *applied);
/* Without a `type`, those that the keywords speak of. */
unsigned applied_meant_types(const struct applied *applied);
/* A new list of that type, and all that is said of it. NULL when out of memory. */
json_t *applied_keywords(const struct applied *applied, unsigned type);
/* Refuses the keywords for values of this type. */
void applied_refuse_keywords(const struct applied *applied, unsigned type, const char *problem);

/* The branches of an anyOf or oneOf that is not yet decided, or NULL. `exclusive` may be NULL. */
const json_t *applied_undecided(const struct applied *applied, bool *exclusive);
struct applied applied_branch(const struct applied *applied, const json_t *branches, size_t index);

/* The value at that place in a const or enum; NULL after the last, or if there is neither. */
json_t *applied_listed(const struct applied *applied, size_t index);
bool applied_is_list(const struct applied *applied);
/* By type, const and enum. Unless the value is one of its `own` listed ones, arrays and objects are
 * taken to be equal. */
bool applied_may_admit(const struct applied *applied, const json_t *value, bool own);
