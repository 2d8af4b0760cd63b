#include "cli/support/options.h"

#include "base/nearest.h"
#include "cli/support/input.h"
#include "cli/support/report.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

enum {
    HELP_INDENT = 30,
    HELP_COLUMNS = 100,
};

/* The word after the one at `word`, in a list separated by spaces. */
static const char *next_word(const char *word)
{
    word += strcspn(word, " ");
    return word + strspn(word, " ");
}

static void print_wrapped(const char *text, int column)
{
    if (column >= HELP_INDENT - 1) {
        putchar('\n');
        column = 0;
    }
    for (const char *word = text; *word; word = next_word(word)) {
        int length = (int)strcspn(word, " ");
        if (column + 1 + length > HELP_COLUMNS) {
            putchar('\n');
            column = 0;
        }
        int gap = column < HELP_INDENT ? HELP_INDENT - column : 1;
        column += printf("%*s%.*s", gap, "", length, word);
    }
    putchar('\n');
}

static void print_row(const struct option_row *row)
{
    int column = 0;
    for (const char *name = row->names; *name; name = next_word(name))
        column += printf("%s%.*s", column ? ", " : "  ", (int)strcspn(name, " "), name);
    if (row->value)
        column += printf(" %s", row->value);
    print_wrapped(row->help, column);
}

static void print_help(const struct usage *usage, const struct option_group *groups)
{
    printf("Usage: clinfer %s %s\n\n%s\n", usage->command, usage->synopsis, usage->description);
    for (const struct option_group *group = groups; group->rows; group++) {
        if (group->title)
            printf("\n%s:\n", group->title);
        for (const struct option_row *row = group->rows; row->names; row++)
            print_row(row);
    }
    fputs("\nExample:\n  ", stdout);
    for (const char *at = usage->example; *at; at++) {
        if (*at == '\n')
            fputs("\n  ", stdout);
        else
            putchar(*at);
    }
    putchar('\n');
}

int options_refuse(const struct usage *usage, const char *what, const char *why)
{
    report_failure(EXIT_USAGE, what, "%s", why);
    report_hint("see 'clinfer %s --help'", usage->command);
    return EXIT_USAGE;
}

/* Finds the option that `name` spells, or exits. */
static const struct option_row *find_row(const struct usage *usage,
                                         const struct option_group *groups, const char *name,
                                         void **field)
{
    struct nearest nearest = {.typed = name, .typed_length = strlen(name)};
    for (const struct option_group *group = groups; group->rows; group++) {
        for (const struct option_row *row = group->rows; row->names; row++) {
            for (const char *known = row->names; *known; known = next_word(known)) {
                size_t length = strcspn(known, " ");
                if (length == nearest.typed_length && memcmp(known, name, length) == 0) {
                    *field = (char *)group->settings + row->offset;
                    return row;
                }
                nearest_offer(&nearest, known, length);
            }
        }
    }
    if (!nearest.best)
        exit(options_refuse(usage, name, "unknown option"));
    report_failure(EXIT_USAGE, name, "unknown option");
    report_hint("did you mean '%.*s'?", (int)nearest.best_length, nearest.best);
    exit(EXIT_USAGE);
}

/* Values that reach a model must be UTF-8. Paths and names may be any bytes. */
static void check_text(const struct option_row *row, const char *name, const char *value)
{
    if (!row->value || (strcmp(row->value, "TEXT") != 0 && strcmp(row->value, "TEMPLATE") != 0))
        return;
    struct bytes text;
    int status = input_read_typed(name, value, 0, &text);
    free(text.data);
    if (status)
        exit(status);
}

/* Returns whether `next`, the following argument or NULL, was taken as the value. */
static bool parse_option(const struct usage *usage, const struct option_group *groups,
                         const char *argument, const char *next)
{
    const char *equals = strchr(argument, '=');
    char name[128];
    snprintf(name, sizeof name, "%.*s", (int)strcspn(argument, "="), argument);
    for (char *at = name; name[1] == '-' && (at = strchr(at, '_'));)
        *at = '-';

    void *field;
    const struct option_row *row = find_row(usage, groups, name, &field);
    const char *text = equals ? equals + 1 : next;
    bool has_value = row->value || (row->choices && text &&
                                    (equals || option_find_choice(row->choices, text) >= 0));
    if (!has_value && equals)
        exit(options_refuse(usage, name, "takes no value"));
    if (has_value && !text)
        exit(options_refuse(usage, name, "needs a value"));
    const char *value = has_value ? text : "";
    check_text(row, name, value);
    const char *expected = row->parse(row, value, field);
    if (expected)
        exit(report_failure(EXIT_USAGE, name, "expected %s, not '%s'", expected, text));
    return has_value && !equals;
}

/* An option's name is one or two dashes, a letter, and then more of both, digits or underscores. */
static bool is_prose(const char *argument)
{
    size_t dashes = strspn(argument, "-");
    const char *end = argument + dashes;
    while (isalnum((unsigned char)*end) || *end == '-' || *end == '_')
        end++;
    return strcmp(argument, "--") != 0 &&
           (dashes > 2 || !isalpha((unsigned char)argument[dashes]) || (*end && *end != '='));
}

int options_parse(const struct usage *usage, const struct option_group *groups, int count,
                  char **arguments)
{
    int operands = 0;
    bool options_ended = false;
    for (int i = 0; i < count; i++) {
        char *argument = arguments[i];
        if (options_ended || argument[0] != '-' || !argument[1] ||
            (usage->takes_prose && is_prose(argument))) {
            if (operands == usage->max_operands)
                exit(options_refuse(usage, argument, "unexpected argument"));
            arguments[operands++] = argument;
        } else if (strcmp(argument, "--") == 0) {
            options_ended = true;
        } else if (strcmp(argument, "--help") == 0 || strcmp(argument, "-h") == 0) {
            print_help(usage, groups);
            exit(report_finish(EXIT_DONE));
        } else {
            i += parse_option(usage, groups, argument, i + 1 < count ? arguments[i + 1] : NULL);
        }
    }
    return operands;
}
