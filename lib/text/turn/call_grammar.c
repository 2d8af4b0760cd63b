#include "text/turn/call_grammar.h"

#include "base/json.h"
#include "base/sizes.h"
#include "base/text.h"
#include "text/json_fields.h"
#include "text/turn/literal.h"

#include <stdlib.h>

#define MAX_COPIED MIB
#define MAX_ARGUMENTS 64 /* whose rules nest */
#define MAX_NAME 256

void call_grammar_release(struct call_grammar *grammar)
{
    bytes_free(&grammar->text);
    free(grammar->rules);
    arena_free(&grammar->arena);
}

/* A family's models differ in where they break lines, so each newline may be left out. */
static void write_literal(struct bytes *out, const char *text)
{
    for (size_t size; text && *text; text += size) {
        size = *text == '\n' ? 1 : strcspn(text, "\n");
        bytes_append_text(out, " ");
        literal_write_string(out, (struct text_view){text, size});
        bytes_append_text(out, *text == '\n' ? "?" : "");
    }
}

static void add_rule(struct call_grammar *grammar, clinfer_grammar_rule rule)
{
    if (rule.name && rule.text &&
        array_reserve(&grammar->rules, &grammar->rule_capacity, grammar->rule_count + 1,
                      sizeof rule))
        grammar->rules[grammar->rule_count++] = rule;
    else
        grammar->text.failed = true;
}

/* Writes the name of a new rule to `out`. */
static void write_rule_to(struct bytes *out, struct call_grammar *grammar,
                          clinfer_grammar_syntax syntax, struct text_view text)
{
    const char *name = arena_printf(&grammar->arena, "turn-%zu", grammar->rule_count);
    add_rule(grammar, (clinfer_grammar_rule){
                          name, syntax, arena_copy_text(&grammar->arena, text.data, text.size)});
    bytes_printf(out, " %s", name ? name : "");
}

static void write_rule(struct call_grammar *grammar, clinfer_grammar_syntax syntax,
                       struct text_view text)
{
    write_rule_to(&grammar->text, grammar, syntax, text);
}

/* With the definitions of `root`, if it needs them. */
static void write_schema(struct call_grammar *grammar, json_t *schema, const json_t *root)
{
    struct bytes text = {0};
    json_write(&text, json_incref(schema), JSON_ENCODE_ANY | JSON_COMPACT);
    if (schema != root && view_contains(view_of_bytes(&text), view_of("\"$ref\""))) {
        text.size = 0;
        json_write(&text,
                   json_merge(json_copy(schema),
                              json_pack("{s:O*, s:O*}", "$defs", json_object_get(root, "$defs"),
                                        "definitions", json_object_get(root, "definitions"))),
                   JSON_COMPACT);
        grammar->copied += text.size;
    }
    write_rule(grammar, CLINFER_GRAMMAR_JSON_SCHEMA, view_of_bytes(&text));
    grammar->text.failed |= text.failed;
    bytes_free(&text);
}

static bool is_plain_name(const char *name, const char *symbols)
{
    size_t size = 0;
    while (ascii_is_letter(name[size]) || ascii_is_digit(name[size]) ||
           (name[size] && strchr(symbols, name[size])))
        size++;
    return size && size <= MAX_NAME && !name[size];
}

static bool refers_only_to_definitions(json_t *value)
{
    const char *key, *target = text_at(value, "$ref").data;
    bool only = !target || text_starts(target, "#/$defs/") || text_starts(target, "#/definitions/");
    json_t *member;
    for (size_t i = 0; only && i < json_array_size(value); i++)
        only = refers_only_to_definitions(json_array_get(value, i));
    json_object_foreach(value, key, member) only = only && refers_only_to_definitions(member);
    return only;
}

/* Whether it is valid just when each of its properties is, and the required ones are there. */
static bool is_separable(json_t *schema)
{
    json_t *properties = json_object_get(schema, "properties"), *member;
    const json_t *required = json_object_get(schema, "required");
    bool separable = json_object_size(properties) <= MAX_ARGUMENTS &&
                     json_array_size(required) <= MAX_ARGUMENTS &&
                     refers_only_to_definitions(schema);
    const char *key;
    json_object_foreach(schema, key, member)
    {
        separable &=
            text_find_word("type properties required title description $schema $defs definitions",
                           key, strlen(key)) >= 0 ||
            (strcmp(key, "additionalProperties") == 0 && json_is_false(member));
    }
    json_object_foreach(properties, key, member) separable &= is_plain_name(key, "_-");
    for (size_t i = 0; i < json_array_size(required); i++) {
        key = json_string_value(json_array_get(required, i));
        separable &= key && json_object_get(properties, key);
    }
    return separable;
}

static bool is_required(const json_t *schema, const char *key)
{
    const json_t *required = json_object_get(schema, "required");
    for (size_t i = 0; i < json_array_size(required); i++)
        if (view_is(view_of_json(json_array_get(required, i)), key))
            return true;
    return false;
}

/* Only a string without conditions can go without JSON's quotes. */
static void write_argument(struct call_grammar *grammar, const struct call_syntax *syntax,
                           const char *key, json_t *property, const json_t *root)
{
    struct bytes *out = &grammar->text;
    bool bare = is_plain_string(property);
    write_literal(out, syntax->before_key);
    write_literal(out, key);
    write_literal(out,
                  bare && syntax->after_string_key ? syntax->after_string_key : syntax->after_key);
    if (bare && syntax->quote) {
        write_literal(out, syntax->quote);
        write_rule(grammar, CLINFER_GRAMMAR_UNTIL, view_of(syntax->quote));
    } else if (bare && syntax->after_value) {
        struct text_view end = closing_tag(syntax);
        write_rule(grammar, CLINFER_GRAMMAR_UNTIL, end);
        write_literal(out, end.data + end.size);
    } else {
        write_schema(grammar, property, root);
        write_literal(out, syntax->after_value);
    }
}

/* Rule `from-T-I` is the arguments from the Ith on, and `after-T-I` the same after an earlier one.
 */
static void write_arguments(struct call_grammar *grammar, const struct call_syntax *syntax,
                            size_t tool, json_t *schema)
{
    struct bytes *out = &grammar->text;
    bytes_printf(out, "arguments-%zu ::=", tool);
    if (!syntax->after_key || grammar->copied > MAX_COPIED || !is_separable(schema)) {
        write_schema(grammar, schema, schema);
        bytes_append_text(out, "\n");
        return;
    }
    const char *key, *comma = syntax->form == FORM_TAGS ? "" : syntax->quote ? "\",\"" : "\", \"";
    bytes_printf(out, syntax->quote ? " \"{\" from-%zu-0 \"}\"\n" : " from-%zu-0\n", tool);
    size_t i = 0;
    json_t *property;
    json_object_foreach(json_object_get(schema, "properties"), key, property)
    {
        bool optional = !is_required(schema, key);
        bytes_printf(out, "one-%zu-%zu ::=", tool, i);
        write_argument(grammar, syntax, key, property, schema);
        bytes_printf(out, "\nafter-%zu-%zu ::= (%s one-%zu-%zu)%s after-%zu-%zu\n", tool, i, comma,
                     tool, i, optional ? "?" : "", tool, i + 1);
        bytes_printf(out, "from-%zu-%zu ::= one-%zu-%zu after-%zu-%zu", tool, i, tool, i, tool,
                     i + 1);
        bytes_printf(out, optional ? " | from-%zu-%zu\n" : "\n", tool, ++i);
    }
    bytes_printf(out, "from-%zu-%zu ::= \"\"\nafter-%zu-%zu ::= \"\"\n", tool, i, tool, i);
}

static bool may_be_bare(const struct reply_rules *rules)
{
    return rules->calls->bare && rules->start != PLACE_CONTENT;
}

static void write_bare_starts(struct bytes *out)
{
    for (const char *const *start = bare_call_starts; *start; start++) {
        bytes_append_text(out, start == bare_call_starts ? " (" : " |");
        write_literal(out, *start);
    }
    bytes_append_text(out, ")");
}

/* Any text in which the reader would find no call. */
static void write_free_text(struct call_grammar *grammar, const struct reply_rules *rules,
                            json_t *tools)
{
    const struct call_syntax *syntax = rules->calls;
    struct bytes starts = {0};
    bytes_append_text(&starts, "root ::=");
    write_rule_to(&starts, grammar, CLINFER_GRAMMAR_UNTIL, view_of(syntax->marks[CALL_TRIGGER]));
    if (syntax->other_trigger) {
        bytes_append_text(&starts, " |");
        write_rule_to(&starts, grammar, CLINFER_GRAMMAR_UNTIL, view_of(syntax->other_trigger));
    }
    if (may_be_bare(rules)) {
        bytes_append_text(&starts, " |");
        write_rule_to(&starts, grammar, CLINFER_GRAMMAR_UNTIL, view_of(rules->reasoning->close));
        bytes_append_text(&starts, "? [ \\t\\r\\n]*");
        write_literal(&starts, bare_opening(syntax));
        write_bare_starts(&starts);
        const char *name, *before = " (";
        json_t *schema;
        json_object_foreach(tools, name, schema)
        {
            bytes_append_text(&starts, before);
            write_literal(&starts, name);
            before = " |";
        }
        bytes_append_text(&starts, ") [\"]");
    }
    write_rule(grammar, CLINFER_GRAMMAR_EXCEPT, view_of_bytes(&starts));
    grammar->text.failed |= starts.failed;
    bytes_free(&starts);
}

/* Up to the first call, in each way that the family has. */
static void write_opening(struct bytes *out, const struct reply_rules *rules)
{
    const struct call_syntax *syntax = rules->calls;
    const char *other = syntax->other_trigger, *open = call_mark(syntax, CALL_OPEN);
    bool call_triggers = other && strcmp(other, call_mark(syntax, CALL_BEFORE_NAME)) == 0;
    bytes_append_text(out, " (");
    write_literal(out, syntax->marks[CALL_TRIGGER]);
    bytes_append_text(out, may_be_bare(rules) || (call_triggers && rules->lazy) ? "?" : "");
    write_literal(out, open);
    if (other && !call_triggers) {
        bytes_append_text(out, " |");
        write_literal(out, other);
        write_literal(out, view_ends_with(view_of(other), view_of(open)) ? "" : open);
    }
    bytes_append_text(out, ")");
}

static clinfer_status write_calls(struct call_grammar *grammar, const struct reply_rules *rules,
                                  json_t *tools, clinfer_error *error)
{
    const struct call_syntax *syntax = rules->calls;
    struct bytes *out = &grammar->text;
    bytes_append_text(out, "calls ::=");
    write_opening(out, rules);
    bytes_append_text(out, " call");
    if (!syntax->single && !rules->one_call) {
        bytes_append_text(out, " (");
        write_literal(out, syntax->marks[CALL_BETWEEN]);
        bytes_append_text(out, " call)*");
    }
    write_literal(out, syntax->marks[CALL_CLOSE]);
    bytes_append_text(out, "\ncall ::=");
    if (rules->lazy && syntax->bare)
        write_bare_starts(out);
    else
        write_literal(out, syntax->marks[CALL_BEFORE_NAME]);
    const char *name;
    json_t *schema;
    size_t tool = 0;
    json_object_foreach(tools, name, schema)
    {
        if (!is_plain_name(name, "_-.:/"))
            return FAIL(
                error, CLINFER_ERROR_INPUT, "tools",
                "a call of '%.80s' cannot be enforced; name it with letters, digits and _-.:/",
                name);
        bytes_append_text(out, tool ? " |" : " (");
        write_literal(out, name);
        write_literal(out, syntax->marks[CALL_AFTER_NAME]);
        bytes_printf(out, " arguments-%zu", tool++);
    }
    bytes_append_text(out, ")");
    write_literal(out, syntax->marks[CALL_AFTER_CALL]);
    bytes_append_text(out, "\n");
    tool = 0;
    json_object_foreach(tools, name, schema) write_arguments(grammar, syntax, tool++, schema);
    return CLINFER_OK;
}

static clinfer_status write_root(struct call_grammar *grammar, const struct reply_rules *rules,
                                 json_t *tools, const clinfer_grammar_options *answer,
                                 const char *header, clinfer_error *error)
{
    bytes_append_text(&grammar->text, "root ::=");
    if (rules->lazy)
        write_free_text(grammar, rules, tools);
    if (tools)
        bytes_append_text(&grammar->text, rules->lazy ? " calls?" : answer ? " calls |" : " calls");
    if (answer) {
        for (size_t i = 0; i < answer->rule_count; i++)
            add_rule(grammar, answer->rules[i]);
        write_literal(&grammar->text, header);
        write_rule(grammar, answer->syntax, view_of(answer->text));
    }
    bytes_append_text(&grammar->text, "\n");
    clinfer_status status = tools ? write_calls(grammar, rules, tools, error) : CLINFER_OK;
    grammar->options = (clinfer_grammar_options){
        .size = sizeof grammar->options,
        .text = grammar->text.data,
        .rules = grammar->rules,
        .rule_count = grammar->rule_count,
        .parse_special = true,
    };
    return status;
}

clinfer_status call_grammar_write(struct call_grammar *grammar, const struct reply_rules *rules,
                                  json_t *tools, const clinfer_grammar_options *answer,
                                  clinfer_error *error)
{
    const struct reasoning_syntax *syntax = rules->reasoning;
    const char *header = rules->start == PLACE_CONTENT ? NULL : syntax->answer_header;
    clinfer_status status = CLINFER_OK;
    if (answer && !tools && !header)
        grammar->options = *answer;
    else
        status = write_root(grammar, rules, tools, answer, header, error);
    if (rules->start == PLACE_REASONING || rules->may_reason) {
        grammar->options.reasoning_start = rules->start == PLACE_REASONING ? NULL : syntax->open;
        grammar->options.reasoning_end =
            arena_printf(&grammar->arena, "%s%s", syntax->close, header ? syntax->next_header : "");
        grammar->text.failed |= !grammar->options.reasoning_end;
    }
    return grammar->text.failed ? FAIL_MEMORY(error, "the grammar") : status;
}
