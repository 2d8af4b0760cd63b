/* Python's values, as far as templates see them. They live as long as the machine. */
#pragma once

#include "text/jinja/machine.h"

#include <stdint.h>

enum value_kind {
    VALUE_UNDEFINED, /* also the result of whatever failed */
    VALUE_NONE,
    VALUE_BOOLEAN,
    VALUE_INTEGER,
    VALUE_REAL,
    VALUE_STRING,
    VALUE_LIST,
    VALUE_DICT,
    VALUE_NAMESPACE,
    VALUE_LOOP,
    VALUE_MACRO,
    VALUE_FUNCTION,
};

enum list_style {
    LIST_PLAIN,
    LIST_TUPLE,
    LIST_GENERATOR, /* true even when empty */
};

struct list {
    struct value *items;
    size_t count;
    enum list_style style;
};

struct value {
    enum value_kind kind;
    union {
        struct text_view missing_name;
        int64_t integer; /* booleans too */
        double real;
        struct marked_view string;
        struct list list;
        struct dict *dict; /* namespaces too */
        struct {
            const struct list *over;
            size_t index;
        } loop;
        struct {
            const struct node *definition;
            struct scope *scope;
        } macro;
        struct {
            const struct builtin *builtin;
            const struct value *self; /* NULL unless it is a method */
        } function;
    };
};

struct entry {
    struct value key, value;
};

/* In the order of insertion. */
struct dict {
    struct entry *entries;
    size_t count, capacity;
};

#define VALUE_OF_UNDEFINED ((struct value){.kind = VALUE_UNDEFINED})
#define VALUE_OF_NONE ((struct value){.kind = VALUE_NONE})
/* Latches an error and evaluates to the undefined value. */
#define VALUE_FAIL(machine, ...) (machine_fail(machine, __VA_ARGS__), VALUE_OF_UNDEFINED)

static inline struct value value_boolean(bool truth)
{
    return (struct value){VALUE_BOOLEAN, .integer = truth};
}

static inline struct value value_integer(int64_t integer)
{
    return (struct value){VALUE_INTEGER, .integer = integer};
}

static inline struct value value_real(double real)
{
    return (struct value){VALUE_REAL, .real = real};
}

static inline struct value value_string(struct marked_view string)
{
    return (struct value){VALUE_STRING, .string = string};
}

static inline struct value value_text(struct text_view text)
{
    return value_string((struct marked_view){.text = text});
}

static inline struct value value_list(struct list list)
{
    return (struct value){VALUE_LIST, .list = list};
}

static inline struct value value_missing(struct text_view name)
{
    return (struct value){VALUE_UNDEFINED, .missing_name = name};
}

static inline bool value_is_whole(struct value value)
{
    return value.kind == VALUE_INTEGER || value.kind == VALUE_BOOLEAN;
}

static inline bool value_is_number(struct value value)
{
    return value_is_whole(value) || value.kind == VALUE_REAL;
}

/* Neither left out nor none. */
static inline bool value_is_given(struct value value)
{
    return value.kind != VALUE_UNDEFINED && value.kind != VALUE_NONE;
}

static inline double value_as_real(struct value number)
{
    return number.kind == VALUE_REAL ? number.real : (double)number.integer;
}

/* Undefined after an error. */
struct value value_new_dict(struct machine *machine);
/* Undefined items, or none after an error. */
struct list list_create(struct machine *machine, size_t count, enum list_style style);
struct value value_pair(struct machine *machine, struct value first, struct value second);
struct value value_concatenate(struct machine *machine, struct marked_view left,
                               struct marked_view right);
/* Frees `bytes`. */
struct value value_take_bytes(struct machine *machine, struct marked_bytes *bytes);
struct value value_from_json(struct machine *machine, const json_t *json, enum mark mark);

struct value *dict_find(struct machine *machine, const struct dict *dict, struct value key);
void dict_set(struct machine *machine, struct dict *dict, struct value key, struct value value);

/* Fails with "cannot <action> <the value's type>", or with the name that is undefined. */
struct value value_refuse(struct machine *machine, const char *action, struct value value);
const char *value_type_name(struct value value);

bool value_is_true(struct value value);
bool value_equal(struct machine *machine, struct value a, struct value b);
/* Negative, zero or positive. */
int value_compare(struct machine *machine, struct value a, struct value b);
/* What a loop visits: items, characters or keys. */
struct list value_items(struct machine *machine, struct value value);
/* Sorts `entries` by key, keeping the order of equals. */
void entries_sort(struct machine *machine, struct entry *entries, size_t count, bool reverse);
