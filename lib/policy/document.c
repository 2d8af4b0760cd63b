#include "policy/document.h"

#include "base/bytes.h"
#include "base/sizes.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#define MAX_DEPTH 32
#define MAX_VALUES 10000
#define MAX_ANCHORS 64

struct source {
    const char *path, *text;
    size_t size;
    clinfer_error *error;
};

struct anchor {
    char name[64];
    size_t values; /* 0 while it is still open */
};

struct measure {
    size_t depth, values, documents, anchor_count;
    struct anchor anchors[MAX_ANCHORS];
    struct {
        size_t values_before;
        struct anchor *anchor;
    } open[MAX_DEPTH];
};

clinfer_status document_fail(clinfer_error *error, const char *path, size_t line, const char *why,
                             ...)
{
    char place[sizeof error->what], cause[sizeof error->why];
    snprintf(place, sizeof place, "%.480s:%zu", path, line);
    va_list arguments;
    va_start(arguments, why);
    vsnprintf(cause, sizeof cause, why, arguments);
    va_end(arguments);
    return FAIL(error, CLINFER_ERROR_INPUT, place, "%s", cause);
}

static size_t line_at(const struct source *source, size_t offset)
{
    size_t line = 1;
    for (size_t i = 0; i < size_min(offset, source->size); i++)
        line += source->text[i] == '\n';
    return line;
}

static bool is_indented_with_tab(const struct source *source, size_t wanted_line)
{
    size_t at = 0;
    for (size_t line = 1; at < source->size && line < wanted_line; at++)
        line += source->text[at] == '\n';
    while (at < source->size && (source->text[at] == ' ' || source->text[at] == '-'))
        at++;
    return at < source->size && source->text[at] == '\t';
}

static clinfer_status fail_syntax(const struct source *source, const yaml_parser_t *parser)
{
    /* libyaml's loader records no error when it cannot add a node. */
    if (parser->error == YAML_MEMORY_ERROR || !parser->problem)
        return FAIL_MEMORY(source->error, source->path);
    if (parser->error == YAML_READER_ERROR)
        return document_fail(source->error, source->path, line_at(source, parser->problem_offset),
                             "%s; save the file as UTF-8 text", parser->problem);
    size_t line = parser->problem_mark.line + 1;
    if (is_indented_with_tab(source, line))
        return document_fail(source->error, source->path, line,
                             "a tab indents this line; YAML allows only spaces");
    if (parser->context && strcmp(parser->context, "while scanning an alias") == 0)
        return document_fail(source->error, source->path, line, "quote a value that starts with *");
    if (!parser->context)
        return document_fail(source->error, source->path, line, "%s", parser->problem);
    return document_fail(source->error, source->path, line, "%s %s from line %zu", parser->problem,
                         parser->context, parser->context_mark.line + 1);
}

/* The functions below return what is wrong, or NULL. */
static const char *open_value(struct measure *measure, const yaml_char_t *name)
{
    if (measure->depth == MAX_DEPTH)
        return "nested more than 32 levels deep";
    if (name && measure->anchor_count == MAX_ANCHORS)
        return "more than 64 anchors";
    struct anchor *anchor = name ? &measure->anchors[measure->anchor_count++] : NULL;
    if (anchor && snprintf(anchor->name, sizeof anchor->name, "%s", (const char *)name) >=
                      (int)sizeof anchor->name)
        return "an anchor's name is too long";
    measure->open[measure->depth].anchor = anchor;
    measure->open[measure->depth++].values_before = measure->values++;
    return NULL;
}

static const char *close_value(struct measure *measure)
{
    struct anchor *anchor = measure->open[--measure->depth].anchor;
    if (anchor)
        anchor->values = measure->values - measure->open[measure->depth].values_before;
    return NULL;
}

static const char *expand_alias(struct measure *measure, const yaml_char_t *name)
{
    for (size_t i = measure->anchor_count; i-- > 0;) {
        if (strcmp(measure->anchors[i].name, (const char *)name) == 0) {
            measure->values += measure->anchors[i].values;
            return measure->anchors[i].values ? NULL : "an alias stands inside its own anchor";
        }
    }
    return "an alias has no anchor; quote a value that starts with *";
}

static const char *measure_scalar(struct measure *measure, const yaml_event_t *event)
{
    if (memchr(event->data.scalar.value, '\0', event->data.scalar.length))
        return "a value holds a NUL character";
    if (event->data.scalar.length > 4 * KIB)
        return "a value is longer than 4,096 bytes";
    if (event->data.scalar.anchor) {
        const char *problem = open_value(measure, event->data.scalar.anchor);
        return problem ? problem : close_value(measure);
    }
    measure->values++;
    return NULL;
}

static const char *measure_event(struct measure *measure, const yaml_event_t *event)
{
    bool is_empty = event->type == YAML_SCALAR_EVENT && event->data.scalar.length == 0;
    bool is_value = event->type == YAML_SCALAR_EVENT || event->type == YAML_MAPPING_START_EVENT ||
                    event->type == YAML_SEQUENCE_START_EVENT;
    if (measure->documents > 1 && is_value && !is_empty)
        return "a second document follows ---; a policy is one document";
    switch (event->type) {
    case YAML_DOCUMENT_START_EVENT:
        measure->documents++;
        return NULL;
    case YAML_SCALAR_EVENT:
        return measure_scalar(measure, event);
    case YAML_SEQUENCE_START_EVENT:
        return open_value(measure, event->data.sequence_start.anchor);
    case YAML_MAPPING_START_EVENT:
        return open_value(measure, event->data.mapping_start.anchor);
    case YAML_SEQUENCE_END_EVENT:
    case YAML_MAPPING_END_EVENT:
        return close_value(measure);
    case YAML_ALIAS_EVENT:
        return expand_alias(measure, event->data.alias.anchor);
    default:
        return NULL;
    }
}

static clinfer_status check_limits(const struct source *source, yaml_parser_t *parser)
{
    struct measure measure = {0};
    for (bool ended = false; !ended;) {
        yaml_event_t event;
        if (!yaml_parser_parse(parser, &event))
            return fail_syntax(source, parser);
        const char *problem = measure_event(&measure, &event);
        if (measure.values > MAX_VALUES)
            problem = "more than 10,000 values, counting what aliases expand to";
        size_t line = event.start_mark.line + 1;
        ended = event.type == YAML_STREAM_END_EVENT;
        yaml_event_delete(&event);
        if (problem)
            return document_fail(source->error, source->path, line, "%s", problem);
    }
    return CLINFER_OK;
}

/* With no document, it only checks the limits. */
static clinfer_status read_source(const struct source *source, yaml_document_t *document)
{
    yaml_parser_t parser;
    if (!yaml_parser_initialize(&parser))
        return FAIL_MEMORY(source->error, source->path);
    yaml_parser_set_input_string(&parser, (const unsigned char *)source->text, source->size);
    clinfer_status status = CLINFER_OK;
    if (!document)
        status = check_limits(source, &parser);
    else if (!yaml_parser_load(&parser, document))
        status = fail_syntax(source, &parser);
    yaml_parser_delete(&parser);
    return status;
}

/* Text copied from a web page has no-break spaces where its author typed spaces. */
static void copy_with_plain_spaces(const char *text, size_t size, struct bytes *copy)
{
    static const char no_break[] = "\xc2\xa0";
    for (const char *found; size > 0 && (found = memmem(text, size, no_break, 2));) {
        bytes_append(copy, text, (size_t)(found - text));
        bytes_append_text(copy, " ");
        size -= (size_t)(found - text) + 2;
        text = found + 2;
    }
    bytes_append(copy, text, size);
}

clinfer_status document_load(const char *path, const char *text, size_t size,
                             yaml_document_t *document, clinfer_error *error)
{
    struct bytes copy = {0};
    copy_with_plain_spaces(text, size, &copy);
    struct source source = {path, copy.data, copy.size, error};
    clinfer_status status = copy.failed ? FAIL_MEMORY(error, path) : read_source(&source, NULL);
    if (status == CLINFER_OK)
        status = read_source(&source, document);
    bytes_free(&copy);
    return status;
}
