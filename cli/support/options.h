/* Command-line options, described by tables:
 *
 *     static const struct option_row rows[] = {
 *         {"-n --predict", "N", "tokens to write", OPTION_FIELD(struct settings, count)},
 *         {"--json", NULL, "print JSON", OPTION_FIELD(struct settings, json)},
 *         {0},
 *     };
 *     struct settings settings = {.count = 128};
 *     options_parse(&usage, (struct option_group[]){{"Options", rows, &settings}, {0}},
 *                   count, arguments);
 */
#pragma once

#include "cli/support/terminal.h"

#include <stddef.h>
#include <stdint.h>

#define MAX_LISTED 32

/* The values of an option that may be repeated. */
struct text_list {
    const char *items[MAX_LISTED];
    size_t count;
};

struct option_row;

/* Stores `text` in `field` and returns NULL, or returns what was expected ("a whole number"). */
typedef const char *option_parser(const struct option_row *row, const char *text, void *field);

struct option_row {
    const char *names; /* every spelling, separated by spaces */
    const char *value; /* what --help calls its value; NULL if it takes none */
    const char *help;
    size_t offset; /* of the field in the group's settings */
    option_parser *parse;
    double minimum, maximum; /* for numbers; a maximum of 0 leaves only the type's own limit */
    const char *choices;     /* "on off". Without a `value`, one of them may follow or not */
};

option_parser option_flag, option_text, option_list, option_int, option_unsigned,
    option_unsigned_long, option_float;
/* Into a size_t. As in llama.cpp, -1 also means what 0 does. */
option_parser option_count_or_none;
/* Into a bool, which 0 sets and -1 clears. */
option_parser option_no_budget;
/* Into an int or an enum: the index in `choices`, matched in any letter case. */
option_parser option_choice;
/* The same check, but the text itself is stored. */
option_parser option_named_choice;
/* For another program's option that changes nothing here. It has no field. */
option_parser option_ignored;
/* The index of `text` in `choices`, or -1. */
int option_find_choice(const char *choices, const char *text);

#define OPTION_PARSED_BY(type, member, parser) .offset = offsetof(type, member), .parse = (parser)

/* Picks the parser from the member's type. */
/* clang-format off */
#define OPTION_FIELD(type, member)                                                                 \
    OPTION_PARSED_BY(type, member, _Generic(((type *)0)->member,                                   \
        bool: option_flag,                                                                         \
        const char *: option_text,                                                                 \
        struct text_list: option_list,                                                             \
        int: option_int,                                                                           \
        unsigned: option_unsigned,                                                                 \
        unsigned long: option_unsigned_long,                                                       \
        float: option_float))
/* clang-format on */

struct option_group {
    const char *title;
    const struct option_row *rows; /* ends with {0} */
    void *settings;
};

struct usage {
    const char *command;  /* "run" */
    const char *synopsis; /* what follows "clinfer run" */
    const char *description;
    const char *example; /* whole command lines, separated by newlines */
    int max_operands;    /* arguments that are not options */
    bool takes_prose;    /* such as "-5 degrees", which cannot be an option despite its dash */
};

/* Fills the groups' settings; `groups` ends with {0}. Moves the operands to the front of
 * `arguments` and returns their number. After --help or a mistake, it exits the process. */
int options_parse(const struct usage *usage, const struct option_group *groups, int count,
                  char **arguments);

/* Reports a mistake that the tables cannot see, such as a missing option. Returns EXIT_USAGE. */
int options_refuse(const struct usage *usage, const char *what, const char *why);
