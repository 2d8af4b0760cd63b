/* Filters, tests, methods and global functions. Each is a function and a row in a table. */
#pragma once

#include "text/jinja/syntax.h"

#define MAX_PARAMETERS 5

struct arguments {
    struct list positional;
    struct dict named;
};

struct call {
    struct machine *machine;
    const struct builtin *builtin;
    struct value self;                       /* what is filtered, tested or has the method */
    struct value parameters[MAX_PARAMETERS]; /* undefined where left out */
    struct arguments arguments;              /* as written */
};

struct builtin {
    const char *name; /* NULL ends a table */
    struct value (*run)(struct call *call);
    const char *parameters; /* names with spaces between, or "*" for any arguments */
    int variant;            /* for functions that serve several rows */
};

/* String filters first turn what they are given into a string. */
extern const struct builtin string_filters[], string_methods[];
extern const struct builtin collection_filters[], dict_methods[], list_methods[], loop_methods[];
extern const struct builtin scalar_filters[], global_functions[], value_tests[];

const struct builtin *builtin_find(const struct builtin *table, struct text_view name);
const struct builtin *builtin_find_method(enum value_kind kind, struct text_view name);
struct value builtin_call(struct machine *machine, const struct builtin *builtin, struct value self,
                          struct arguments arguments);
struct value builtin_filter(struct machine *machine, struct text_view name, struct value self,
                            struct arguments arguments);
bool builtin_test(struct machine *machine, struct text_view name, struct value self,
                  struct arguments arguments);

/* A parameter of another type is an error. */
struct marked_view call_string(struct call *call, size_t index);
int64_t call_integer(struct call *call, size_t index, int64_t fallback);

struct value join_values(struct machine *machine, struct list items, struct marked_view separator);
struct value string_to_lower(struct machine *machine, struct marked_view string);
/* A string as it is; a number as that many spaces. */
struct marked_view indentation_of(struct machine *machine, struct value width);
/* "%s" % values */
struct value format_with_percent(struct machine *machine, struct marked_view format,
                                 struct list values);
/* "{}".format(values) */
struct value format_with_braces(struct call *call);
