#include "text/turn/calls.h"

#include "base/sizes.h"
#include "base/text.h"
#include "text/json_fields.h"
#include "text/turn/literal.h"

#define MAX_HEADER 256
#define MAX_SCHEMAS 64 /* that are looked at for the type of one argument */

struct reader {
    struct cursor cursor;
    const struct call_syntax *syntax;
    const json_t *tools;
    bool exact;
    struct bytes name, arguments;
};

static bool accept_mark(struct reader *reader, enum call_mark mark)
{
    return cursor_accept(&reader->cursor, call_mark(reader->syntax, mark));
}

static bool comes_next(struct cursor cursor, const char *wanted)
{
    return cursor_accept(&cursor, wanted);
}

/* Replaces the JSON of a string with the string. */
static bool unquote(struct bytes *json)
{
    json_t *string = json_loadb(view_of_bytes(json).data, json->size, JSON_DECODE_ANY, NULL);
    json->size = 0;
    bytes_append(json, json_string_value(string), json_string_length(string));
    json_decref(string);
    return json->size;
}

static bool read_member(struct reader *reader)
{
    struct bytes other = {0}, *value = &other;
    bool read = literal_read_key(&reader->cursor, &other);
    struct text_view key = view_of_bytes(&other);
    if (view_is(key, "\"name\":"))
        value = &reader->name;
    else if (view_is(key, "\"arguments\":") || view_is(key, "\"parameters\":"))
        value = &reader->arguments;
    value->size = 0;
    read = read && literal_read(&reader->cursor, value);
    reader->arguments.failed |= other.failed;
    bytes_free(&other);
    return read;
}

/* Some models give the arguments as a string, as they have seen OpenAI's API do. */
static bool read_quoted_arguments(struct reader *reader)
{
    struct bytes text = reader->arguments;
    unquote(&text);
    reader->arguments = (struct bytes){.failed = text.failed};
    struct cursor inner = {.text = view_of_bytes(&text)};
    bool read = !text.size || literal_read(&inner, &reader->arguments);
    bytes_free(&text);
    return read;
}

static bool read_object_call(struct reader *reader)
{
    struct cursor *cursor = &reader->cursor;
    bool read = cursor_accept(cursor, "{") && read_member(reader);
    while (read && cursor_accept(cursor, ","))
        read = read_member(reader);
    if (!unquote(&reader->name) || !read || !cursor_accept(cursor, "}"))
        return false;
    struct text_view arguments = view_of_bytes(&reader->arguments);
    if (view_is(arguments, "null"))
        reader->arguments.size = 0;
    else if (view_starts_with(arguments, view_of("\"")) && !read_quoted_arguments(reader))
        return false;
    if (!reader->arguments.size)
        bytes_append_text(&reader->arguments, "{}");
    return true;
}

static void write_key(struct bytes *arguments, struct text_view key)
{
    bytes_append_text(arguments, arguments->size > 1 ? "," : "");
    literal_write_string(arguments, key);
    bytes_append_text(arguments, ":");
}

static bool read_keywords(struct reader *reader)
{
    struct cursor *cursor = &reader->cursor;
    for (bool more = true; more && !comes_next(*cursor, ")"); more = cursor_accept(cursor, ",")) {
        write_key(&reader->arguments, cursor_name(cursor));
        if (!cursor_accept(cursor, "=") || !literal_read(cursor, &reader->arguments))
            return false;
    }
    return true;
}

static const json_t *referred_to(const json_t *root, const json_t *schema)
{
    const char *path = text_at(schema, "$ref").data;
    if (!path || !text_starts(path, "#/"))
        return NULL;
    for (path++; *path++; path += strcspn(path, "/"))
        root = json_object_getn(root, path, strcspn(path, "/"));
    return root;
}

#define TYPE(name) (1U << JSON_##name)
#define NUMBERS (TYPE(INTEGER) | TYPE(REAL))

static unsigned types_named(const json_t *name)
{
    static const unsigned types[] = {TYPE(STRING),
                                     TYPE(OBJECT),
                                     TYPE(ARRAY),
                                     TYPE(NULL),
                                     NUMBERS,
                                     NUMBERS,
                                     TYPE(TRUE) | TYPE(FALSE)};
    struct text_view text = view_of_json(name);
    int index = text_find_word("string object array null number integer boolean",
                               text.size ? text.data : "", text.size);
    return index < 0 ? 0 : types[index];
}

/* Those that the schema speaks of, as bits. */
static unsigned types_of(const json_t *root, const json_t *schema, size_t *budget)
{
    if (!schema || !*budget)
        return 0;
    --*budget;
    const json_t *type = json_object_get(schema, "type"), *values = json_object_get(schema, "enum");
    const json_t *constant = json_object_get(schema, "const");
    unsigned types = types_named(type) | (constant ? 1U << json_typeof(constant) : 0);
    for (size_t i = 0; i < json_array_size(type); i++)
        types |= types_named(json_array_get(type, i));
    for (size_t i = 0; i < json_array_size(values); i++)
        types |= 1U << json_typeof(json_array_get(values, i));
    for (const char *const *key = (const char *const[]){"anyOf", "oneOf", "allOf", NULL}; *key;
         key++)
        for (size_t i = 0; *budget && i < json_array_size(json_object_get(schema, *key)); i++)
            types |= types_of(root, json_array_get(json_object_get(schema, *key), i), budget);
    return types | types_of(root, referred_to(root, schema), budget);
}

bool is_plain_string(json_t *schema)
{
    bool plain = view_is(text_at(schema, "type"), "string");
    const char *key;
    json_t *member;
    json_object_foreach(schema, key, member)
    {
        plain &= text_find_word("type title description default examples", key, strlen(key)) >= 0;
    }
    return plain;
}

static unsigned types_starting_with(char first)
{
    static const char firsts[] = "\"{[ntf";
    static const unsigned types[] = {TYPE(STRING), TYPE(OBJECT), TYPE(ARRAY), TYPE(NULL),
                                     TYPE(TRUE),   TYPE(FALSE),  NUMBERS};
    return types[strcspn(firsts, (char[]){first, 0})];
}

/* A bare value is a string, unless it spells another value and the schema lets it be that. */
static void write_bare(struct bytes *arguments, struct text_view value, unsigned types)
{
    size_t start = arguments->size;
    struct cursor cursor = {.text = value};
    if (literal_read(&cursor, arguments) && skip_blanks(value, cursor.at) == value.size &&
        !arguments->failed &&
        (!(types & TYPE(STRING)) ||
         (types & ~TYPE(STRING) & types_starting_with(arguments->data[start]))))
        return;
    arguments->size = start;
    literal_write_string(arguments, value);
}

/* A value may itself hold the closing tag, so only one that is followed as it should be counts. */
static bool take_tagged_value(struct reader *reader, bool is_string, struct text_view *value)
{
    const struct call_syntax *syntax = reader->syntax;
    struct cursor *cursor = &reader->cursor;
    struct text_view text = cursor->text, end = closing_tag(syntax);
    const char *after_call = syntax->marks[CALL_AFTER_CALL];
    bool own_lines = is_blank(*syntax->after_value);
    size_t start =
        cursor->at + (own_lines && cursor->at < text.size && text.data[cursor->at] == '\n');
    for (;;) {
        size_t at = view_find(text, cursor->at, end);
        cursor->at = size_min(at + end.size, text.size);
        size_t certain = size_max(start, size_less(cursor->at, end.size + 1));
        if (text.size - skip_blanks(text, cursor->at) <
            size_max(strlen(syntax->before_key), strlen(after_call)))
            cursor_run_out(cursor, is_string ? &reader->arguments : NULL,
                           view_slice(text, start, certain));
        if (at == text.size)
            return false;
        if (!comes_next(*cursor, syntax->before_key) && !comes_next(*cursor, after_call))
            continue;
        *value =
            view_slice(text, start, at - (own_lines && at > start && text.data[at - 1] == '\n'));
        return true;
    }
}

static bool read_tags(struct reader *reader)
{
    const struct call_syntax *syntax = reader->syntax;
    struct cursor *cursor = &reader->cursor;
    const json_t *schema = json_object_getn(reader->tools, reader->name.data, reader->name.size);
    while (cursor_accept(cursor, syntax->before_key)) {
        size_t start = cursor->at, budget = MAX_SCHEMAS;
        cursor->at = view_find(cursor->text, start, (struct text_view){syntax->after_key, 1});
        struct text_view key = view_slice(cursor->text, start, cursor->at), value;
        bool is_string =
            syntax->after_string_key && cursor_accept(cursor, syntax->after_string_key);
        if (!is_string && !cursor_accept(cursor, syntax->after_key))
            return false;
        json_t *property =
            json_object_getn(json_object_get(schema, "properties"), key.data, key.size);
        write_key(&reader->arguments, key);
        if (reader->exact && !is_plain_string(property)) {
            if (!literal_read(cursor, &reader->arguments) ||
                !cursor_accept(cursor, syntax->after_value))
                return false;
            continue;
        }
        unsigned types = syntax->after_string_key ? 0 : types_of(schema, property, &budget);
        types = is_string ? TYPE(STRING) : types;
        if (!take_tagged_value(reader, types == TYPE(STRING), &value))
            return false;
        write_bare(&reader->arguments, value, types);
    }
    return true;
}

static bool pass_header(struct reader *reader)
{
    struct cursor *cursor = &reader->cursor;
    const char *end = reader->syntax->header_end;
    if (!end)
        return accept_mark(reader, CALL_AFTER_NAME);
    size_t at = view_find(cursor->text, cursor->at, view_of(end));
    cursor->at = at - cursor->at < MAX_HEADER ? at : cursor->at;
    return cursor_accept(cursor, end);
}

static bool read_named_call(struct reader *reader)
{
    struct cursor *cursor = &reader->cursor;
    enum call_form form = reader->syntax->form;
    if (!accept_mark(reader, CALL_BEFORE_NAME))
        return false;
    struct text_view name = cursor_name(cursor);
    bytes_append(&reader->name, name.data, name.size);
    if (!reader->name.size || !pass_header(reader))
        return false;
    if (form == FORM_JSON || comes_next(*cursor, "{"))
        return literal_read(cursor, &reader->arguments) && accept_mark(reader, CALL_AFTER_CALL);
    bytes_append_text(&reader->arguments, "{");
    bool read = form == FORM_TAGS ? read_tags(reader) : read_keywords(reader);
    bytes_append_text(&reader->arguments, "}");
    return read && accept_mark(reader, CALL_AFTER_CALL);
}

/* To Jansson too, which takes no zero byte in a key. */
static bool is_object(const struct bytes *json)
{
    json_t *value =
        json_loadb(json->data, json->size, JSON_ALLOW_NUL | JSON_DECODE_INT_AS_REAL, NULL);
    bool is = json_is_object(value);
    json_decref(value);
    return is;
}

static bool read_call(struct reader *reader, struct call_list *calls)
{
    struct bytes *name = &reader->name, *arguments = &reader->arguments;
    bool read = calls->count < MAX_CALLS &&
                (reader->syntax->form == FORM_OBJECT ? read_object_call : read_named_call)(reader);
    calls->failed |= name->failed || arguments->failed;
    const struct frontier *frontier = reader->cursor.frontier;
    if (!read || calls->failed || (frontier && frontier->reached) || !is_object(arguments) ||
        !json_object_getn(reader->tools, name->data, name->size))
        return false;
    clinfer_tool_call *call = arena_allocate(&calls->arena, 1, sizeof *call);
    if (call) {
        call->unfinished = false;
        call->name = arena_copy_text(&calls->arena, name->data, name->size);
        call->arguments = arena_copy_text(&calls->arena, arguments->data, arguments->size);
    }
    calls->failed = !call || !call->name || !call->arguments;
    if (!calls->failed)
        calls->items[calls->count++] = call;
    name->size = arguments->size = 0;
    return !calls->failed;
}

/* From the start of a string that holds the arguments, to the start of those. */
static void unquote_start(struct bytes *arguments)
{
    struct bytes text = *arguments, json = {0};
    *arguments = (struct bytes){0};
    struct frontier frontier = {.json = &json, .certain = arguments};
    bytes_append_text(&text, "\"");
    if (!text.failed && unquote(&text)) {
        struct cursor inner = {.text = view_of_bytes(&text), .frontier = &frontier};
        if (literal_read(&inner, &json))
            cursor_run_out(&inner, NULL, view_of(""));
    }
    arguments->failed |= text.failed || json.failed;
    bytes_free(&text);
    bytes_free(&json);
}

static void note_start(const struct reader *reader, struct call_start *next)
{
    if (view_starts_with(view_of_bytes(&next->arguments), view_of("\"")))
        unquote_start(&next->arguments);
    struct text_view name = view_of_bytes(&reader->name);
    if (view_starts_with(view_of_bytes(&next->arguments), view_of("{")) &&
        json_object_getn(reader->tools, name.data, name.size))
        bytes_append(&next->name, name.data, name.size);
    else
        next->arguments.size = 0;
}

size_t calls_read(const struct call_syntax *syntax, const json_t *tools, bool exact,
                  struct text_view text, struct call_list *calls, struct call_start *next)
{
    struct reader reader = {{text, 0, syntax->quote, NULL}, syntax, .tools = tools, .exact = exact};
    struct frontier frontier = {.json = &reader.arguments,
                                .certain = next ? &next->arguments : NULL};
    struct cursor *cursor = &reader.cursor;
    cursor->frontier = next ? &frontier : NULL;
    const char *other = syntax->other_trigger, *close = call_mark(syntax, CALL_CLOSE);
    accept_mark(&reader, CALL_TRIGGER);
    if (other && strcmp(other, call_mark(syntax, CALL_BEFORE_NAME)) != 0)
        cursor_accept(cursor, other);
    accept_mark(&reader, CALL_OPEN);
    size_t end = 0;
    for (bool more = true; more && read_call(&reader, calls);
         more = accept_mark(&reader, CALL_BETWEEN))
        end = cursor->at;
    if (next)
        note_start(&reader, next);
    cursor->at = end;
    /* Models leave out the brackets of a list, or the mark after it. */
    if (end && *close == ']') {
        cursor_accept(cursor, "]");
        close++;
    }
    if (end)
        cursor_accept(cursor, close);
    bytes_free(&reader.name);
    bytes_free(&reader.arguments);
    return cursor->at;
}
