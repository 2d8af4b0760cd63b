/* Each set of schemas that applies to a value becomes a rule. Rules wait in a queue, so neither
 * recursion nor depth in the schema is recursion here. */
#include "text/grammar/schema.h"

#include "base/arena.h"
#include "base/json_parse.h"
#include "base/sizes.h"
#include "text/grammar/characters.h"
#include "text/grammar/regex.h"
#include "text/grammar/regular.h"
#include "text/grammar/schema_numbers.h"
#include "text/grammar/schema_properties.h"
#include "text/grammar/schema_strings.h"

#include <stdlib.h>

#define MAX_SCHEMA_MIB 16
#define MAX_INDENT 40
#define MAX_UNIQUE_VALUES 12

struct waiting {
    const char *schemas, *place;
    size_t count;
    node_id rule;
};

struct compiler {
    struct grammar *grammar;
    struct effort *effort;
    json_t *rules;   /* their nodes, by the addresses of their schemas */
    json_t *scalars; /* their nodes, by what their keywords say */
    struct arena arena;
    struct waiting *queue;
    size_t count, capacity;
    node_id space, comma, colon, quote;
};

static node_id literal(struct compiler *compiler, const char *text)
{
    return grammar_literal(compiler->grammar, view_of(text));
}

static node_id rule_for(struct compiler *compiler, const struct applied *applied)
{
    const char *key = (const char *)applied->schemas;
    size_t size = applied->count * sizeof *applied->schemas;
    const json_t *known = json_object_getn(compiler->rules, key, size);
    if (known || !effort_spend(compiler->effort, 128 + size) ||
        !effort_reserve(compiler->effort, &compiler->queue, &compiler->capacity,
                        compiler->count + 1, sizeof *compiler->queue))
        return (node_id)json_integer_value(known);
    node_id rule = grammar_rule(compiler->grammar, view_of(""));
    const char *copy = arena_copy_text(&compiler->arena, key, size), *place = applied->place;
    place = place ? arena_copy_text(&compiler->arena, place, strnlen(place, 80)) : NULL;
    json_t *node = json_integer(rule);
    bool stored = json_object_setn_new_nocheck(compiler->rules, key, size, node) == 0;
    if (effort_check_memory(compiler->effort, stored && copy))
        compiler->queue[compiler->count++] = (struct waiting){copy, place, applied->count, rule};
    return rule;
}

/* `contents` may match nothing, and may be absent if `may_be_empty`. */
static node_id enclose(struct compiler *compiler, const char *brackets, node_id contents,
                       bool may_be_empty)
{
    struct grammar *grammar = compiler->grammar;
    contents = grammar_choice(grammar, CHAIN(grammar, contents, compiler->space),
                              may_be_empty ? EMPTY : NOTHING);
    return CHAIN(grammar, grammar_symbol(grammar, (uint8_t)brackets[0]), compiler->space, contents,
                 grammar_symbol(grammar, (uint8_t)brackets[1]));
}

static node_id quoted(struct compiler *compiler, struct text_view text)
{
    return CHAIN(compiler->grammar, compiler->quote,
                 characters_text(compiler->grammar, text, AS_JSON), compiler->quote);
}

static node_id spell_string(struct compiler *compiler, struct grammar *scratch, node_id node)
{
    return CHAIN(compiler->grammar, compiler->quote,
                 characters_spell(compiler->grammar, scratch, node, AS_JSON), compiler->quote);
}

static node_id exactly(struct compiler *compiler, json_t *value)
{
    struct grammar *grammar = compiler->grammar;
    if (json_is_string(value))
        return quoted(compiler, view_of_json(value));
    if (json_is_number(value))
        return numbers_literal(grammar, value);
    if (!json_is_array(value) && !json_is_object(value))
        return literal(compiler, json_is_null(value)   ? "null"
                                 : json_is_true(value) ? "true"
                                                       : "false");
    node_id contents = EMPTY;
    json_t *item;
    const char *name;
    size_t index;
    json_array_foreach(value, index, item)
    {
        contents =
            CHAIN(grammar, contents, index ? compiler->comma : EMPTY, exactly(compiler, item));
    }
    json_object_foreach(value, name, item)
    {
        contents = CHAIN(grammar, contents, contents != EMPTY ? compiler->comma : EMPTY,
                         quoted(compiler, view_of(name)), compiler->colon, exactly(compiler, item));
    }
    return enclose(compiler, json_is_array(value) ? "[]" : "{}",
                   contents == EMPTY ? NOTHING : contents, contents == EMPTY);
}

/* The nodes of the listed values that the other keywords allow too. */
static struct ids listed_values(struct compiler *compiler, const struct applied *applied)
{
    struct ids nodes = {0};
    struct grammar scratch = grammar_create(compiler->effort);
    node_id strings = strings_language(&scratch, applied, false);
    bool any_string = strings == grammar_any_text(&scratch);
    grammar_analyse(&scratch);
    json_t *value;
    for (size_t i = 0; (value = applied_listed(applied, i)) && !effort_failed(compiler->effort);
         i++) {
        unsigned type = type_of_value(value);
        if (!applied_may_admit(applied, value, true) ||
            (type & IS_NUMBER && !numbers_admit(applied, value)) ||
            (type == IS_STRING && !any_string &&
             !strings_match(&scratch, strings, view_of_json(value))))
            continue;
        if (type & (IS_ARRAY | IS_OBJECT))
            applied_refuse_keywords(applied, type, "cannot be enforced beside const or enum");
        ids_push(&nodes, exactly(compiler, value), compiler->effort);
    }
    grammar_free(&scratch);
    return nodes;
}

static const json_t *prefix_of(const json_t *schema)
{
    const json_t *items = json_object_get(schema, "items");
    return json_is_array(items) ? items : json_object_get(schema, "prefixItems");
}

static struct applied item_at(const struct applied *applied, size_t index)
{
    struct applied item = applied_inside(applied, NULL);
    for (size_t i = 0; i < applied->count; i++) {
        const json_t *schema = applied->schemas[i], *rest = json_object_get(schema, "items");
        const json_t *own = json_array_get(prefix_of(schema), index);
        rest = json_is_array(rest) ? json_object_get(schema, "additionalItems") : rest;
        applied_add(&item, own ? own : rest);
    }
    return item;
}

static bool lists_distinct_scalars(const struct applied *item)
{
    const json_t *value;
    size_t count = 0;
    for (; count <= MAX_UNIQUE_VALUES && (value = applied_listed(item, count)); count++)
        if (json_is_real(value) || type_of_value(value) & (IS_ARRAY | IS_OBJECT))
            return false;
    return count && count <= MAX_UNIQUE_VALUES && !applied_undecided(item, NULL);
}

/* What may follow each set of values that has been written. */
static node_id unique_items(struct compiler *compiler, const struct applied *applied, size_t prefix,
                            uint32_t least, uint32_t most)
{
    struct grammar *grammar = compiler->grammar;
    struct applied item = item_at(applied, 0);
    if (prefix || !lists_distinct_scalars(&item)) {
        applied_refuse(applied, "uniqueItems",
                       "can be enforced only for an enum of up to 12 values; leave it out");
        return NOTHING;
    }
    struct ids values = listed_values(compiler, &item);
    ids_sort(&values);
    node_id after[1 << MAX_UNIQUE_VALUES], next = NOTHING;
    for (unsigned used = 1U << values.count; used--;) {
        uint32_t count = (uint32_t)__builtin_popcount(used);
        next = NOTHING;
        for (unsigned i = 0; i < values.count && count < most; i++)
            if (!(used >> i & 1))
                next = grammar_choice(grammar, next,
                                      CHAIN(grammar, values.items[i], after[used | 1U << i]));
        after[used] = grammar_choice(grammar, CHAIN(grammar, compiler->comma, next),
                                     count >= least ? EMPTY : NOTHING);
    }
    free(values.items);
    return next;
}

static node_id array(struct compiler *compiler, const struct applied *applied)
{
    struct grammar *grammar = compiler->grammar;
    uint32_t least = applied_least(applied, "minItems"), most = applied_most(applied, "maxItems");
    size_t prefix = 0;
    bool unique = false;
    for (size_t i = 0; i < applied->count; i++) {
        prefix = size_max(prefix, json_array_size(prefix_of(applied->schemas[i])));
        unique |= json_is_true(json_object_get(applied->schemas[i], "uniqueItems"));
    }
    if (least > most || most == 0)
        return enclose(compiler, "[]", NOTHING, !least);
    if (unique && most > 1)
        return enclose(compiler, "[]", unique_items(compiler, applied, prefix, least, most),
                       !least);
    size_t count = size_min(size_max(prefix, 1), most);
    struct applied item = item_at(applied, count);
    node_id rest = grammar_repeat(
        grammar, CHAIN(grammar, compiler->comma, rule_for(compiler, &item)),
        (uint32_t)size_less(least, count), most == UNBOUNDED ? most : most - (uint32_t)count);
    while (count-- && !effort_failed(compiler->effort)) {
        item = item_at(applied, count);
        rest = CHAIN(grammar, count ? compiler->comma : EMPTY, rule_for(compiler, &item), rest);
        rest = count && count >= least ? grammar_optional(grammar, rest) : rest;
    }
    return enclose(compiler, "[]", rest, !least);
}

/* A property whose key is among `keys` and matches no pattern but that of `chosen`, if any. */
static node_id unnamed_property(struct compiler *compiler, const struct applied *applied,
                                struct grammar *scratch, node_id keys, size_t owner,
                                const char *chosen)
{
    struct applied value = applied_inside(applied, NULL);
    for (size_t i = 0; i < applied->count; i++) {
        const char *pattern;
        json_t *schema, *patterns = json_object_get(applied->schemas[i], "patternProperties");
        json_object_foreach(patterns, pattern, schema)
        {
            keys = (pattern == chosen ? regular_intersect : regular_subtract)(
                scratch, keys, regex_within(scratch, view_of(pattern)));
        }
        applied_add(&value, chosen && i == owner
                                ? json_object_get(patterns, chosen)
                                : json_object_get(applied->schemas[i], "additionalProperties"));
    }
    if (!applied_types(&value))
        return NOTHING;
    return CHAIN(compiler->grammar, spell_string(compiler, scratch, keys), compiler->colon,
                 rule_for(compiler, &value));
}

static node_id unnamed_properties(struct compiler *compiler, const struct applied *applied,
                                  struct grammar *scratch, node_id keys, json_t *names)
{
    const json_t *others = applied_find(applied, "additionalProperties");
    bool patterned = applied_find(applied, "patternProperties");
    if (!properties_are_open(applied) || (json_is_false(others) && !patterned))
        return NOTHING;
    const char *name;
    json_t *value;
    node_id named = NOTHING;
    json_object_foreach(names, name, value)
    {
        named =
            grammar_choice(scratch, named, characters_text(scratch, view_of(name), AS_CODE_POINTS));
    }
    keys = regular_subtract(scratch, keys, named);
    node_id node = others || !patterned
                       ? unnamed_property(compiler, applied, scratch, keys, 0, NULL)
                       : NOTHING;
    for (size_t i = 0; i < applied->count; i++) {
        json_object_foreach(json_object_get(applied->schemas[i], "patternProperties"), name, value)
        {
            if (!effort_failed(compiler->effort))
                node = grammar_choice(compiler->grammar, node,
                                      unnamed_property(compiler, applied, scratch, keys, i, name));
        }
    }
    return node;
}

/* The properties that may come when some have been written. */
struct continuation {
    node_id next; /* at least one */
    bool may_end;
};

static node_id go_on(struct compiler *compiler, struct continuation continuation)
{
    struct grammar *grammar = compiler->grammar;
    return grammar_choice(grammar, CHAIN(grammar, compiler->comma, continuation.next),
                          continuation.may_end ? EMPTY : NOTHING);
}

/* `named` has two items for each property: its node, and whether it is required. They come in that
 * order, and then the unnamed. */
static node_id arrange(struct compiler *compiler, const struct applied *applied,
                       const struct ids *named, node_id unnamed)
{
    struct grammar *grammar = compiler->grammar;
    uint32_t least = applied_least(applied, "minProperties");
    uint32_t most = applied_most(applied, "maxProperties");
    /* Above this, the number written makes no difference or cannot be. */
    size_t counted = size_min(most == UNBOUNDED ? least : most, named->count / 2);
    struct continuation *after = calloc(counted + 1, sizeof *after);
    if (!after || least > most) {
        effort_check_memory(compiler->effort, after);
        free(after);
        return NOTHING;
    }
    for (uint32_t count = 0; count <= counted; count++) {
        node_id more =
            grammar_repeat(grammar, CHAIN(grammar, compiler->comma, unnamed), 0,
                           most == UNBOUNDED ? most : (uint32_t)size_less(most, count + 1));
        /* Unnamed keys may repeat, so only the first is sure to count. */
        bool allowed = count + 1 >= least && count < most;
        after[count] = (struct continuation){allowed ? CHAIN(grammar, unnamed, more) : NOTHING,
                                             count >= least};
    }
    if (unnamed != NOTHING && least > counted + 1)
        applied_refuse(applied, "minProperties", "cannot be enforced for keys that are not named");
    for (size_t i = named->count / 2; i-- && effort_spend(compiler->effort, counted);) {
        for (size_t count = 0; count <= counted; count++) {
            node_id rest =
                count < most ? go_on(compiler, after[size_min(count + 1, counted)]) : NOTHING;
            struct continuation without =
                named->items[2 * i + 1] ? (struct continuation){0} : after[count];
            after[count] = (struct continuation){
                grammar_choice(grammar, CHAIN(grammar, named->items[2 * i], rest), without.next),
                without.may_end};
        }
    }
    node_id node = enclose(compiler, "{}", after->next, after->may_end);
    free(after);
    return node;
}

static node_id object(struct compiler *compiler, const struct applied *applied)
{
    struct grammar scratch = grammar_create(compiler->effort);
    node_id keys = properties_keys(&scratch, applied);
    bool any_key = keys == grammar_any_text(&scratch);
    grammar_analyse(&scratch);
    json_t *names = properties_named(applied), *required;
    const char *name;
    struct ids named = {0};
    json_object_foreach(names, name, required)
    {
        struct applied value = properties_value(applied, name);
        bool allowed = any_key || strings_match(&scratch, keys, view_of(name));
        ids_push(&named,
                 CHAIN(compiler->grammar, allowed ? quoted(compiler, view_of(name)) : NOTHING,
                       compiler->colon, rule_for(compiler, &value)),
                 compiler->effort);
        ids_push(&named, json_is_true(required), compiler->effort);
    }
    node_id node = arrange(compiler, applied, &named,
                           unnamed_properties(compiler, applied, &scratch, keys, names));
    free(named.items);
    json_decref(names);
    grammar_free(&scratch);
    return node;
}

static node_id scalar(struct compiler *compiler, const struct applied *applied, unsigned type)
{
    struct grammar scratch = grammar_create(compiler->effort);
    node_id node =
        type == IS_STRING
            ? spell_string(compiler, &scratch, strings_language(&scratch, applied, true))
            : characters_spell(compiler->grammar, &scratch,
                               numbers_language(&scratch, applied, type == IS_INTEGER), AS_UTF8);
    grammar_free(&scratch);
    return node;
}

/* Keywords that say the same give the same node. Generators repeat long patterns and bounds. */
static node_id shared_scalar(struct compiler *compiler, const struct applied *applied,
                             unsigned type)
{
    json_t *said = applied_keywords(applied, type);
    char *key = json_dumps(said, JSON_COMPACT);
    json_decref(said);
    effort_check_memory(compiler->effort, key);
    if (!key || !effort_spend(compiler->effort, 64 + strlen(key))) {
        free(key);
        return NOTHING;
    }
    const json_t *known = json_object_get(compiler->scalars, key);
    node_id node = known ? (node_id)json_integer_value(known) : scalar(compiler, applied, type);
    json_object_set_new(compiler->scalars, key, json_integer(node));
    free(key);
    return node;
}

static node_id value_of(struct compiler *compiler, const struct applied *applied)
{
    struct grammar *grammar = compiler->grammar;
    node_id node = NOTHING;
    bool exclusive;
    const json_t *branches = applied_undecided(applied, &exclusive);
    if (branches && exclusive)
        properties_check_exclusive(applied, branches);
    for (size_t i = 0; i < json_array_size(branches); i++) {
        struct applied branch = applied_branch(applied, branches, i);
        node = grammar_choice(grammar, node, rule_for(compiler, &branch));
    }
    if (branches)
        return node;
    if (applied_is_list(applied)) {
        struct ids values = listed_values(compiler, applied);
        for (size_t i = 0; i < values.count; i++)
            node = grammar_choice(grammar, node, values.items[i]);
        free(values.items);
        return node;
    }
    unsigned types = applied_meant_types(applied);
    if (types & IS_NULL)
        node = literal(compiler, "null");
    if (types & IS_BOOLEAN)
        node = grammar_choice(grammar, grammar_choice(grammar, node, literal(compiler, "true")),
                              literal(compiler, "false"));
    if (types & IS_NUMBER)
        node = grammar_choice(grammar, node, shared_scalar(compiler, applied, types & IS_NUMBER));
    if (types & IS_STRING)
        node = grammar_choice(grammar, node, shared_scalar(compiler, applied, IS_STRING));
    if (types & IS_ARRAY)
        node = grammar_choice(grammar, node, array(compiler, applied));
    return types & IS_OBJECT ? grammar_choice(grammar, node, object(compiler, applied)) : node;
}

/* Enough for JSON that is compact, spaced or indented, and little enough that it ends. */
static void build_punctuation(struct compiler *compiler)
{
    struct grammar *grammar = compiler->grammar;
    node_id blank = literal(compiler, " ");
    node_id indent = grammar_choice(grammar, blank, literal(compiler, "\t"));
    node_id line = CHAIN(grammar, grammar_repeat(grammar, literal(compiler, "\n"), 1, 2),
                         grammar_repeat(grammar, indent, 0, MAX_INDENT));
    compiler->space = grammar_optional(grammar, grammar_choice(grammar, blank, line));
    compiler->comma = CHAIN(grammar, literal(compiler, ","), compiler->space);
    compiler->colon = CHAIN(grammar, literal(compiler, ":"), grammar_optional(grammar, blank));
    compiler->quote = literal(compiler, "\"");
}

node_id schema_compile(struct grammar *grammar, struct text_view text)
{
    json_error_t problem;
    json_t *root = json_parse_within(MAX_SCHEMA_MIB, text.data, text.size,
                                     JSON_DECODE_ANY | JSON_ALLOW_NUL, &problem);
    if (!root && effort_check_memory(grammar->effort, !json_ran_out(root, &problem)))
        REFUSE(grammar->effort, "line %d: it is not JSON: %s", problem.line, problem.text);
    struct compiler compiler = {.grammar = grammar,
                                .effort = grammar->effort,
                                .rules = json_object(),
                                .scalars = json_object()};
    build_punctuation(&compiler);
    struct applied applied = {.effort = grammar->effort, .root = root};
    applied_add(&applied, root);
    node_id start = rule_for(&compiler, &applied);
    for (size_t i = 0; i < compiler.count && !effort_failed(grammar->effort); i++) {
        struct waiting next = compiler.queue[i];
        applied.place = next.place;
        applied.count = next.count;
        memcpy(applied.schemas, next.schemas, next.count * sizeof *applied.schemas);
        grammar_define(grammar, next.rule, value_of(&compiler, &applied));
    }
    free(compiler.queue);
    json_decref(compiler.rules);
    json_decref(compiler.scalars);
    arena_free(&compiler.arena);
    json_decref(root);
    return start;
}
