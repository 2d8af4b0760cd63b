#include "text/grammar/schema_keywords.h"

#include "base/json.h"
#include "base/sizes.h"
#include "base/text.h"

#include <math.h>
#include <stdlib.h>

#define IS_SCHEMA (IS_OBJECT | IS_BOOLEAN)
#define IS_COUNT (1 << 7)
#define MAX_COUNT 1e9

/* Any other word is an annotation. One that takes nothing is refused. */
static const struct keyword {
    const char *name;
    unsigned takes, concerns;
} keywords[] = {
    {"type", IS_STRING | IS_ARRAY, 0},
    {"enum", IS_ARRAY, 0},
    {"const", IS_ANY, 0},
    {"anyOf", IS_ARRAY, 0},
    {"oneOf", IS_ARRAY, 0},
    {"not", IS_SCHEMA, 0},
    {"minimum", IS_NUMBER, IS_NUMBER},
    {"maximum", IS_NUMBER, IS_NUMBER},
    {"exclusiveMinimum", IS_NUMBER | IS_BOOLEAN, IS_NUMBER},
    {"exclusiveMaximum", IS_NUMBER | IS_BOOLEAN, IS_NUMBER},
    {"multipleOf", IS_NUMBER, IS_NUMBER},
    {"minLength", IS_COUNT, IS_STRING},
    {"maxLength", IS_COUNT, IS_STRING},
    {"pattern", IS_STRING, IS_STRING},
    {"format", IS_STRING, IS_STRING},
    {"items", IS_SCHEMA | IS_ARRAY, IS_ARRAY},
    {"prefixItems", IS_ARRAY, IS_ARRAY},
    {"additionalItems", IS_SCHEMA, IS_ARRAY},
    {"minItems", IS_COUNT, IS_ARRAY},
    {"maxItems", IS_COUNT, IS_ARRAY},
    {"uniqueItems", IS_BOOLEAN, IS_ARRAY},
    {"properties", IS_OBJECT, IS_OBJECT},
    {"required", IS_ARRAY, IS_OBJECT},
    {"additionalProperties", IS_SCHEMA, IS_OBJECT},
    {"patternProperties", IS_OBJECT, IS_OBJECT},
    {"propertyNames", IS_SCHEMA, IS_OBJECT},
    {"minProperties", IS_COUNT, IS_OBJECT},
    {"maxProperties", IS_COUNT, IS_OBJECT},
    {"if", 0, 0},
    {"contains", 0, 0},
    {"dependencies", 0, 0},
    {"dependentRequired", 0, 0},
    {"dependentSchemas", 0, 0},
    {"unevaluatedItems", 0, 0},
    {"unevaluatedProperties", 0, 0},
    {"$dynamicRef", 0, 0},
    {"$recursiveRef", 0, 0},
};

void applied_refuse(const struct applied *applied, const char *keyword, const char *problem)
{
    const char *place = applied->place;
    REFUSE(applied->effort, "'%s'%s%.80s%s %s", keyword, place ? " in '" : "", place ? place : "",
           place ? "'" : "", problem);
}

struct applied applied_inside(const struct applied *outer, const char *place)
{
    return (struct applied){outer->effort, outer->root, place ? place : outer->place, {0}, 0};
}

unsigned type_of_value(const json_t *value)
{
    double number = json_number_value(value);
    if (json_is_number(value))
        return number == floor(number) ? IS_INTEGER : IS_FRACTION;
    return json_is_object(value)    ? IS_OBJECT
           : json_is_array(value)   ? IS_ARRAY
           : json_is_string(value)  ? IS_STRING
           : json_is_boolean(value) ? IS_BOOLEAN
                                    : IS_NULL;
}

static bool is_empty_schema(const json_t *schema)
{
    return json_is_true(schema) || (json_is_object(schema) && !json_object_size(schema));
}

/* Returns whether it has a keyword that restricts values. */
static bool check_keywords(const struct applied *applied, const json_t *schema)
{
    bool restricts = json_is_false(schema);
    effort_spend(applied->effort, COUNT_OF(keywords));
    for (const struct keyword *word = keywords; word < keywords + COUNT_OF(keywords); word++) {
        const json_t *value = json_object_get(schema, word->name);
        unsigned type = type_of_value(value);
        type |= type == IS_INTEGER && json_number_value(value) >= 0 ? IS_COUNT : 0;
        restricts |= value != NULL;
        if (value && !(type & word->takes))
            applied_refuse(applied, word->name,
                           word->takes ? "has a value of the wrong kind"
                                       : "cannot be enforced; leave it out");
    }
    const json_t *negated = json_object_get(schema, "not");
    if (negated && !is_empty_schema(negated))
        applied_refuse(applied, "not", "cannot be enforced; leave it out");
    return restricts;
}

/* A token of a JSON pointer in a URI's fragment. Returns what follows it. */
static const char *read_token(const char *text, struct bytes *token)
{
    for (; *text && *text != '/'; text++) {
        char byte = *text;
        if (byte == '%' && strspn(text + 1, "0123456789abcdefABCDEF") >= 2) {
            byte = (char)strtol((char[]){text[1], text[2], 0}, NULL, 16);
            text += 2;
        }
        if (byte == '~' && (text[1] == '0' || text[1] == '1'))
            byte = *++text == '0' ? '~' : '/';
        bytes_append(token, &byte, 1);
    }
    return text;
}

static const json_t *resolve(const struct applied *applied, const json_t *reference)
{
    const char *text = json_is_string(reference) ? json_string_value(reference) : "?";
    struct text_view base = view_of_json(json_object_get(applied->root, "$id"));
    effort_spend(applied->effort, json_string_length(reference));
    const char *at = text + (view_starts_with(view_of(text), base) ? base.size : 0);
    const json_t *found = *at == '#' || !*at ? applied->root : NULL;
    for (at += *at == '#'; found && *at == '/';) {
        struct bytes token = {0};
        at = read_token(at + 1, &token);
        struct text_view name = view_of_bytes(&token);
        effort_check_memory(applied->effort, !token.failed);
        found = json_is_array(found) && ascii_is_digit(*name.data)
                    ? json_array_get(found, strtoul(name.data, NULL, 10))
                    : json_object_getn(found, name.data, name.size);
        bytes_free(&token);
    }
    if (found && !*at)
        return found;
    REFUSE(applied->effort,
           "'$ref' must point into the schema, as '#/$defs/NAME' does, but '%.80s' "
           "leads nowhere",
           text);
    return NULL;
}

static bool has(const struct applied *applied, const json_t *schema)
{
    for (size_t i = 0; i < applied->count; i++)
        if (applied->schemas[i] == schema)
            return true;
    return false;
}

static void append(struct applied *applied, const json_t *schema)
{
    if (!schema || has(applied, schema))
        return;
    if (applied->count == MAX_APPLIED)
        REFUSE(applied->effort, "'allOf', 'anyOf' and '$ref' may join %d schemas at most",
               MAX_APPLIED);
    else
        applied->schemas[applied->count++] = schema;
}

void applied_add(struct applied *applied, const json_t *schema)
{
    struct applied met = applied_inside(applied, NULL);
    append(&met, schema);
    for (size_t i = 0; i < met.count && !effort_failed(applied->effort); i++) {
        schema = met.schemas[i];
        const json_t *reference = json_object_get(schema, "$ref");
        const json_t *all = json_object_get(schema, "allOf");
        if (!(type_of_value(schema) & IS_SCHEMA))
            applied_refuse(applied, "schema", "must be an object, true or false");
        if (all && !json_is_array(all))
            applied_refuse(applied, "allOf", "has a value of the wrong kind");
        if (check_keywords(applied, schema))
            append(applied, schema);
        append(&met, reference ? resolve(applied, reference) : NULL);
        for (size_t j = 0; j < json_array_size(all) && effort_spend(applied->effort, 1); j++)
            append(&met, json_array_get(all, j));
    }
}

json_t *applied_find(const struct applied *applied, const char *keyword)
{
    json_t *value = NULL;
    for (size_t i = 0; i < applied->count && !value; i++)
        value = json_object_get(applied->schemas[i], keyword);
    return value;
}

uint32_t applied_least(const struct applied *applied, const char *keyword)
{
    double least = 0;
    for (size_t i = 0; i < applied->count; i++)
        least = fmax(least, json_number_value(json_object_get(applied->schemas[i], keyword)));
    return (uint32_t)fmax(0, fmin(least, MAX_COUNT));
}

uint32_t applied_most(const struct applied *applied, const char *keyword)
{
    double most = MAX_COUNT;
    for (size_t i = 0; i < applied->count; i++) {
        const json_t *value = json_object_get(applied->schemas[i], keyword);
        most = value ? fmin(most, json_number_value(value)) : most;
    }
    return most < MAX_COUNT ? (uint32_t)fmax(0, most) : UNBOUNDED;
}

static unsigned type_named(const struct applied *applied, const json_t *name)
{
    struct text_view text = view_of_json(name);
    int index = text_find_word("null boolean integer number string array object",
                               text.data ? text.data : "", text.size);
    if (index < 0)
        applied_refuse(applied, "type",
                       "must name null, boolean, integer, number, string, array or object");
    unsigned type = index < 0 ? 0 : 1U << index;
    return type == IS_FRACTION ? IS_NUMBER : type;
}

unsigned applied_types(const struct applied *applied)
{
    unsigned types = IS_ANY;
    for (size_t i = 0; i < applied->count; i++) {
        const json_t *schema = applied->schemas[i], *type = json_object_get(schema, "type");
        /* As OpenAPI spells it. */
        unsigned named = json_is_true(json_object_get(schema, "nullable")) ? IS_NULL : 0;
        named |= !type ? IS_ANY : json_is_array(type) ? 0 : type_named(applied, type);
        for (size_t j = 0; j < json_array_size(type) && effort_spend(applied->effort, 1); j++)
            named |= type_named(applied, json_array_get(type, j));
        types &= json_is_false(schema) || json_object_get(schema, "not") ? 0 : named;
    }
    return types;
}

unsigned applied_meant_types(const struct applied *applied)
{
    unsigned meant = 0;
    for (size_t i = 0; i < COUNT_OF(keywords) && !applied_find(applied, "type"); i++)
        meant |= applied_find(applied, keywords[i].name) ? keywords[i].concerns : 0;
    return applied_types(applied) & (meant ? meant : IS_ANY);
}

json_t *applied_keywords(const struct applied *applied, unsigned type)
{
    json_t *said = json_pack("[i]", (int)type), *value;
    for (size_t i = 0; i < applied->count; i++)
        for (size_t j = 0; j < COUNT_OF(keywords); j++)
            if (keywords[j].concerns & type &&
                (value = json_object_get(applied->schemas[i], keywords[j].name)))
                json_append(&said, json_pack("[iiO]", (int)i, (int)j, value));
    return said;
}

void applied_refuse_keywords(const struct applied *applied, unsigned type, const char *problem)
{
    for (size_t i = 0; i < COUNT_OF(keywords); i++)
        if (keywords[i].concerns == type && applied_find(applied, keywords[i].name))
            applied_refuse(applied, keywords[i].name, problem);
}

const json_t *applied_undecided(const struct applied *applied, bool *exclusive)
{
    for (size_t i = 0; i < 2 * applied->count; i++) {
        const json_t *branches =
            json_object_get(applied->schemas[i / 2], i % 2 ? "oneOf" : "anyOf");
        if (exclusive)
            *exclusive = i % 2;
        if (branches && !has(applied, branches))
            return branches;
    }
    return NULL;
}

struct applied applied_branch(const struct applied *applied, const json_t *branches, size_t index)
{
    struct applied branch = *applied;
    append(&branch, branches);
    applied_add(&branch, json_array_get(branches, index));
    return branch;
}

json_t *applied_listed(const struct applied *applied, size_t index)
{
    json_t *only = applied_find(applied, "const");
    return !only ? json_array_get(applied_find(applied, "enum"), index) : index ? NULL : only;
}

bool applied_is_list(const struct applied *applied)
{
    return applied_find(applied, "const") || applied_find(applied, "enum");
}

bool values_may_equal(const json_t *one, const json_t *other, bool exactly)
{
    if (json_is_number(one) && json_is_number(other) && json_typeof(one) != json_typeof(other))
        return json_number_value(one) == json_number_value(other);
    if (!exactly && type_of_value(one) & (IS_ARRAY | IS_OBJECT))
        return json_typeof(one) == json_typeof(other);
    return json_equal(one, other);
}

bool applied_may_admit(const struct applied *applied, const json_t *value, bool own)
{
    bool admits = applied_types(applied) & type_of_value(value);
    const json_t *source =
        own && !applied_find(applied, "const") ? applied_find(applied, "enum") : NULL;
    for (size_t i = 0; admits && i < applied->count && effort_spend(applied->effort, 1); i++) {
        const json_t *only = json_object_get(applied->schemas[i], "const");
        const json_t *list = json_object_get(applied->schemas[i], "enum");
        bool found = !list || list == source;
        for (size_t j = 0; !found && j < json_array_size(list) && effort_spend(applied->effort, 1);
             j++)
            found = values_may_equal(value, json_array_get(list, j), own);
        admits = found && (!only || values_may_equal(value, only, own));
    }
    return admits;
}
