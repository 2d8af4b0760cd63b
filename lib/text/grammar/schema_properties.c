#include "text/grammar/schema_properties.h"

#include "text/grammar/characters.h"
#include "text/grammar/regex.h"
#include "text/grammar/regular.h"
#include "text/grammar/schema_numbers.h"
#include "text/grammar/schema_strings.h"

#define MAX_PROOF_DEPTH 6

static void add_name(const struct applied *applied, json_t *names, const char *name, bool required)
{
    if (!name)
        applied_refuse(applied, "required", "must be a list of names");
    else if (effort_spend(applied->effort, 8 + strlen(name) / 8))
        effort_check_memory(applied->effort,
                            json_object_set_new(names, name, json_boolean(required)) == 0);
}

json_t *properties_named(const struct applied *applied)
{
    json_t *names = json_object(), *value;
    const char *name;
    size_t index;
    for (size_t i = 0; i < applied->count && !effort_failed(applied->effort); i++) {
        json_object_foreach(json_object_get(applied->schemas[i], "properties"), name, value)
        {
            add_name(applied, names, name, false);
        }
    }
    for (size_t i = 0; i < applied->count && !effort_failed(applied->effort); i++) {
        json_array_foreach(json_object_get(applied->schemas[i], "required"), index, value)
        {
            add_name(applied, names, json_string_value(value), true);
        }
        /* Pydantic does not list a union's tag if it has a default, but cannot do without it. */
        value =
            json_object_get(json_object_get(applied->schemas[i], "discriminator"), "propertyName");
        if (json_is_string(value))
            add_name(applied, names, json_string_value(value), true);
    }
    return names;
}

bool properties_are_open(const struct applied *applied)
{
    return !applied_find(applied, "properties") || applied_find(applied, "additionalProperties") ||
           applied_find(applied, "patternProperties");
}

static bool pattern_matches(struct effort *effort, const char *pattern, const char *name)
{
    struct grammar scratch = grammar_create(effort);
    node_id node = regex_within(&scratch, view_of(pattern));
    bool matches = grammar_analyse(&scratch) && strings_match(&scratch, node, view_of(name));
    grammar_free(&scratch);
    return matches;
}

struct applied properties_value(const struct applied *applied, const char *name)
{
    struct applied value = applied_inside(applied, name);
    for (size_t i = 0; i < applied->count && effort_spend(applied->effort, 1); i++) {
        const json_t *schema = applied->schemas[i];
        json_t *declared = json_object_get(json_object_get(schema, "properties"), name), *patterned;
        bool covered = declared;
        applied_add(&value, declared);
        const char *pattern;
        json_object_foreach(json_object_get(schema, "patternProperties"), pattern, patterned)
        {
            bool matches = pattern_matches(applied->effort, pattern, name);
            applied_add(&value, matches ? patterned : NULL);
            covered |= matches;
        }
        applied_add(&value, covered ? NULL : json_object_get(schema, "additionalProperties"));
    }
    return value;
}

static node_id keys_allowed(struct grammar *grammar, const struct applied *key)
{
    bool exclusive;
    const json_t *branches = applied_undecided(key, &exclusive), *value;
    if (branches && exclusive)
        properties_check_exclusive(key, branches);
    node_id node = NOTHING;
    for (size_t i = 0; i < json_array_size(branches) && !effort_failed(key->effort); i++) {
        struct applied branch = applied_branch(key, branches, i);
        node = grammar_choice(grammar, node, keys_allowed(grammar, &branch));
    }
    if (branches || !(applied_types(key) & IS_STRING))
        return node;
    if (!applied_is_list(key))
        return strings_language(grammar, key, true);
    for (size_t i = 0; (value = applied_listed(key, i)) && !effort_failed(key->effort); i++)
        if (json_is_string(value) && applied_may_admit(key, value, true))
            node = grammar_choice(grammar, node,
                                  characters_text(grammar, view_of_json(value), AS_CODE_POINTS));
    return regular_intersect(grammar, node, strings_language(grammar, key, false));
}

node_id properties_keys(struct grammar *grammar, const struct applied *applied)
{
    struct applied key = applied_inside(applied, NULL);
    for (size_t i = 0; i < applied->count; i++)
        applied_add(&key, json_object_get(applied->schemas[i], "propertyNames"));
    return keys_allowed(grammar, &key);
}

static bool excludes(const struct applied *made, const struct applied *other, size_t depth);

/* By a property that the other requires and these lack, or that these have with another value. */
static bool objects_exclude(const struct applied *made, const struct applied *other, size_t depth)
{
    json_t *names = properties_named(made), *value;
    const char *name;
    size_t index;
    bool found = false;
    for (size_t i = 0; i < other->count && !found; i++) {
        json_array_foreach(json_object_get(other->schemas[i], "required"), index, value)
        {
            name = json_is_string(value) ? json_string_value(value) : "";
            if (found || !effort_spend(made->effort, 1))
                break;
            if (json_object_get(names, name)) {
                json_object_set(names, name, json_true());
            } else {
                struct applied extra = properties_value(made, name);
                found = !properties_are_open(made) || !applied_types(&extra);
            }
        }
    }
    json_object_foreach(names, name, value)
    {
        if (found || json_is_false(value) || effort_failed(made->effort))
            continue;
        struct applied ours = properties_value(made, name), theirs = properties_value(other, name);
        found = excludes(&ours, &theirs, depth + 1);
    }
    json_decref(names);
    return found;
}

static bool plainly_excludes(const struct applied *made, const struct applied *other, size_t depth)
{
    const json_t *value;
    for (size_t i = 0; (value = applied_listed(made, i)) && !effort_failed(made->effort); i++)
        if (applied_may_admit(other, value, false))
            return false;
    if (applied_is_list(made))
        return true;
    unsigned types = applied_is_list(other) ? 0 : IS_ANY;
    for (size_t i = 0; (value = applied_listed(other, i)) && effort_spend(made->effort, 1); i++)
        types |= type_of_value(value);
    types &= applied_meant_types(made) & applied_types(other);
    struct interval ours = numbers_interval(made), theirs = numbers_interval(other);
    if (ours.most < theirs.least || theirs.most < ours.least)
        types &= ~(unsigned)IS_NUMBER;
    return !types || (types == IS_OBJECT && objects_exclude(made, other, depth));
}

/* Whether it is certain that no value made for the first is valid under the second. */
static bool excludes(const struct applied *made, const struct applied *other, size_t depth)
{
    if (depth > MAX_PROOF_DEPTH || !effort_spend(made->effort, 32))
        return false;
    const json_t *ours = applied_undecided(made, NULL);
    if (!ours && plainly_excludes(made, other, depth))
        return true;
    const json_t *branches = ours ? ours : applied_undecided(other, NULL);
    for (size_t i = 0; i < json_array_size(branches); i++) {
        struct applied branch = applied_branch(ours ? made : other, branches, i);
        if (!excludes(ours ? &branch : made, ours ? other : &branch, depth + 1))
            return false;
    }
    return branches;
}

void properties_check_exclusive(const struct applied *applied, const json_t *branches)
{
    size_t count = json_array_size(branches);
    for (size_t i = 0; i < count && !effort_failed(applied->effort); i++) {
        struct applied made = applied_branch(applied, branches, i);
        const json_t *ours = applied_find(&made, "const");
        for (size_t j = 0; j < count && effort_spend(applied->effort, 2); j++) {
            /* Long lists of named constants are written so, and have many pairs. */
            const json_t *theirs = json_object_get(json_array_get(branches, j), "const");
            if (i == j || (ours && theirs && !values_may_equal(ours, theirs, false)))
                continue;
            struct applied other = applied_inside(applied, NULL);
            applied_add(&other, json_array_get(branches, j));
            if (!excludes(&made, &other, 0))
                applied_refuse(applied, "oneOf",
                               "cannot be enforced, since a value may fit two of its branches; "
                               "use anyOf");
        }
    }
}
