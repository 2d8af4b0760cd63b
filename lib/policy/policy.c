#include "policy/policy.h"

#include "base/file.h"
#include "base/latch.h"
#include "base/path.h"
#include "base/sizes.h"
#include "base/text.h"
#include "platform/device.h"
#include "policy/document.h"
#include "policy/words.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

struct parser {
    yaml_document_t document;
    struct policy *policy;
    clinfer_error latch;
};

enum {
    FORMAT_VERSION,
    PREFER,
    AVOID,
    FALLBACK,
    MEMORY_LIMIT,
    CPU_OPS,
    ENV,
    TOP_KEY_COUNT
};
static const char *const top_keys[] = {"version",      "prefer",  "avoid", "fallback",
                                       "memory_limit", "cpu_ops", "env",   NULL};
enum {
    PLATFORM,
    DEVICE,
    MIN_DRIVER,
    REASON,
    RULE_KEY_COUNT
};
static const char *const rule_keys[] = {"platform", "device", "min_driver", "reason", NULL};

static size_t line_of(const yaml_node_t *node)
{
    return node ? node->start_mark.line + 1 : 1;
}

#define REFUSE(parser, node, ...)                                                                  \
    do {                                                                                           \
        if (!latched(&(parser)->latch))                                                            \
            document_fail(&(parser)->latch, (parser)->policy->path, line_of(node), __VA_ARGS__);   \
    } while (0)

static void *check_memory(struct parser *parser, void *memory)
{
    if (!memory)
        LATCH_MEMORY(&parser->latch, parser->policy->path);
    return memory;
}

static bool is_null(const yaml_node_t *node)
{
    if (node->type != YAML_SCALAR_NODE)
        return false;
    const char *text = (const char *)node->data.scalar.value;
    return node->data.scalar.style == YAML_PLAIN_SCALAR_STYLE &&
           (!text[0] || strcmp(text, "~") == 0 || words_equal(text, "null"));
}

/* A trimmed copy; NULL if absent, empty or not a single value. */
static char *read_text(struct parser *parser, const yaml_node_t *node, const char *what)
{
    if (!node || is_null(node))
        return NULL;
    if (node->type != YAML_SCALAR_NODE) {
        REFUSE(parser, node, "%s takes a single value", what);
        return NULL;
    }
    const char *text = (const char *)node->data.scalar.value;
    text += strspn(text, " \t\n");
    size_t length = strlen(text);
    while (length > 0 && strchr(" \t\n", text[length - 1]))
        length--;
    return length ? check_memory(parser, arena_copy_text(&parser->policy->arena, text, length))
                  : NULL;
}

/* One value may stand for a list of one. */
static size_t count_items(const yaml_node_t *node)
{
    if (!node || is_null(node))
        return 0;
    if (node->type != YAML_SEQUENCE_NODE)
        return 1;
    return (size_t)(node->data.sequence.items.top - node->data.sequence.items.start);
}

static const yaml_node_t *item_at(struct parser *parser, const yaml_node_t *node, size_t index)
{
    if (node->type != YAML_SEQUENCE_NODE)
        return node;
    return yaml_document_get_node(&parser->document, node->data.sequence.items.start[index]);
}

static void *allocate_items(struct parser *parser, size_t count, size_t size)
{
    return count ? check_memory(parser, arena_allocate(&parser->policy->arena, count, size)) : NULL;
}

/* Puts the value of each of `keys` in `values`. */
static void read_mapping(struct parser *parser, const yaml_node_t *node, const char *const *keys,
                         const yaml_node_t **values)
{
    _Static_assert((int)RULE_KEY_COUNT <= TOP_KEY_COUNT, "room for the keys of either mapping");
    size_t lines[TOP_KEY_COUNT] = {0};
    for (const yaml_node_pair_t *pair = node->data.mapping.pairs.start;
         pair < node->data.mapping.pairs.top && !latched(&parser->latch); pair++) {
        const yaml_node_t *key = yaml_document_get_node(&parser->document, pair->key);
        char *name = read_text(parser, key, "a key");
        for (char *dash = name; dash && (dash = strchr(dash, '-'));)
            *dash = '_';
        size_t edits, index = 0;
        const char *nearest = words_nearest(name ? name : "", keys, &edits);
        while (keys[index] != nearest)
            index++;
        if (edits > 0)
            REFUSE(parser, key, "unknown key '%.80s'; the nearest valid key is '%s'",
                   name ? (const char *)key->data.scalar.value : "", nearest);
        else if (lines[index])
            REFUSE(parser, key, "duplicate key '%s', already given on line %zu", nearest,
                   lines[index]);
        lines[index] = line_of(key);
        values[index] = yaml_document_get_node(&parser->document, pair->value);
    }
}

/* Any part of a name is a valid platform, but a slip in `avoid` must not pass in silence. */
static void check_platform(struct parser *parser, const yaml_node_t *node, const char *platform)
{
    static const char *const known[] = {"amd-app", "rocm",  "rusticl", "clover",
                                        "nvidia",  "intel", "pocl",    NULL};
    size_t edits;
    const char *nearest = words_nearest(platform, known, &edits);
    for (const char *letter = platform; *letter; letter++)
        if (*letter < ' ' || *letter > '~')
            REFUSE(parser, node, "'%.80s' holds a character that is not plain ASCII", platform);
    if (strchr(platform, ',') || strchr(platform, ':'))
        REFUSE(parser, node,
               "'%.80s' is not one platform; write a list as [a, b], and put a "
               "space after each colon",
               platform);
    else if (edits > 0 && edits <= strlen(platform) / 3 && !words_contain(nearest, platform))
        REFUSE(parser, node, "unknown platform '%.80s'; the nearest is '%s'", platform, nearest);
}

static void read_rule(struct parser *parser, const yaml_node_t *node, struct policy_rule *rule)
{
    const yaml_node_t *values[RULE_KEY_COUNT] = {0};
    if (node->type == YAML_MAPPING_NODE)
        read_mapping(parser, node, rule_keys, values);
    else
        values[PLATFORM] = node;
    *rule = (struct policy_rule){.line = line_of(node)};
    rule->platform = read_text(parser, values[PLATFORM], "platform");
    rule->device = read_text(parser, values[DEVICE], "device");
    rule->min_driver = read_text(parser, values[MIN_DRIVER], "min_driver");
    rule->reason = read_text(parser, values[REASON], "reason");
    if (!rule->platform && !rule->device)
        REFUSE(parser, node, "an entry needs a platform or a device");
    if (rule->platform)
        check_platform(parser, values[PLATFORM], rule->platform);
    const char *version = rule->min_driver;
    if (version && (version[0] == '.' || version[strspn(version, "0123456789.")]))
        REFUSE(parser, values[MIN_DRIVER], "min_driver takes a version such as 23.1, not '%.80s'",
               version);
}

static struct policy_rule *read_rules(struct parser *parser, const yaml_node_t *node, size_t *count)
{
    struct policy_rule *rules = allocate_items(parser, count_items(node), sizeof *rules);
    for (size_t i = 0; rules && i < count_items(node); i++)
        if (!is_null(item_at(parser, node, i)))
            read_rule(parser, item_at(parser, node, i), &rules[(*count)++]);
    return rules;
}

static void read_cpu_ops(struct parser *parser, const yaml_node_t *node)
{
    struct policy *policy = parser->policy;
    policy->cpu_ops = allocate_items(parser, count_items(node), sizeof *policy->cpu_ops);
    for (size_t i = 0; policy->cpu_ops && i < count_items(node); i++) {
        const yaml_node_t *item = item_at(parser, node, i);
        const char *name = read_text(parser, item, "each of cpu_ops");
        if (name)
            policy->cpu_ops[policy->cpu_op_count++] = (struct policy_word){name, line_of(item)};
    }
}

static void read_variable(struct parser *parser, const yaml_node_pair_t *pair)
{
    struct policy *policy = parser->policy;
    const yaml_node_t *key = yaml_document_get_node(&parser->document, pair->key);
    char *name = read_text(parser, key, "a key");
    for (char *letter = name; letter && *letter; letter++)
        *letter = ascii_upper(*letter);
    /* Others, like LD_PRELOAD, would let a policy copied from a forum run code. */
    if (!name || !driver_owns_variable(name) ||
        name[strspn(name, "ABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_")]) {
        REFUSE(parser, key, "'%.80s' is not a variable of an OpenCL driver, such as RUSTICL_ENABLE",
               name ? name : "");
        return;
    }
    for (size_t i = 0; i < policy->variable_count; i++)
        if (strcmp(policy->variables[i].name, name) == 0)
            REFUSE(parser, key, "duplicate key '%.80s'", name);
    const char *value =
        read_text(parser, yaml_document_get_node(&parser->document, pair->value), name);
    policy->variables[policy->variable_count++] =
        (struct policy_variable){name, value ? value : ""};
}

static void read_variables(struct parser *parser, const yaml_node_t *node)
{
    if (!node || is_null(node))
        return;
    if (node->type != YAML_MAPPING_NODE) {
        REFUSE(parser, node, "env takes lines of the form NAME: value");
        return;
    }
    const yaml_node_pair_t *pairs = node->data.mapping.pairs.start;
    size_t count = (size_t)(node->data.mapping.pairs.top - pairs);
    parser->policy->variables = allocate_items(parser, count, sizeof(struct policy_variable));
    for (size_t i = 0; parser->policy->variables && i < count; i++)
        read_variable(parser, &pairs[i]);
}

static void read_settings(struct parser *parser, const yaml_node_t **values)
{
    const char *version = read_text(parser, values[FORMAT_VERSION], "version");
    if (version && strcmp(version, "1") != 0 && strcmp(version, "1.0") != 0)
        REFUSE(parser, values[FORMAT_VERSION], "this clinfer reads version 1, not '%.80s'",
               version);
    const char *fallback = read_text(parser, values[FALLBACK], "fallback");
    parser->policy->forbid_fallback = fallback && words_equal(fallback, "fail");
    if (fallback && !parser->policy->forbid_fallback && !words_equal(fallback, "cpu"))
        REFUSE(parser, values[FALLBACK], "fallback is 'cpu' or 'fail', not '%.80s'", fallback);
    const char *limit = read_text(parser, values[MEMORY_LIMIT], "memory_limit");
    if (limit && !words_parse_size(limit, &parser->policy->memory_limit))
        REFUSE(parser, values[MEMORY_LIMIT],
               "memory_limit takes a size with a unit, such as 6GiB, not '%.80s'", limit);
}

static void read_policy(struct parser *parser)
{
    struct policy *policy = parser->policy;
    const yaml_node_t *root = yaml_document_get_root_node(&parser->document);
    if (!root || is_null(root))
        return;
    if (root->type != YAML_MAPPING_NODE) {
        REFUSE(parser, root, "a policy is made of lines such as 'prefer: rusticl'");
        return;
    }
    const yaml_node_t *values[TOP_KEY_COUNT] = {0};
    read_mapping(parser, root, top_keys, values);
    read_settings(parser, values);
    policy->prefer = read_rules(parser, values[PREFER], &policy->prefer_count);
    policy->avoid = read_rules(parser, values[AVOID], &policy->avoid_count);
    read_cpu_ops(parser, values[CPU_OPS]);
    read_variables(parser, values[ENV]);
}

clinfer_status policy_parse(const char *path, const char *text, size_t size, struct policy *policy,
                            clinfer_error *error)
{
    *policy = (struct policy){0};
    policy->path = arena_copy_text(&policy->arena, path, strlen(path));
    if (!policy->path)
        return FAIL_MEMORY(error, path);
    struct parser parser = {.policy = policy};
    if (document_load(path, text, size, &parser.document, &parser.latch) == CLINFER_OK) {
        read_policy(&parser);
        yaml_document_delete(&parser.document);
    }
    if (latched(&parser.latch))
        policy_free(policy);
    return latch_report(&parser.latch, error);
}

/* A relative base would mean the current directory, which anyone may have prepared. */
static const char *find_policy(struct path *found)
{
    const char *named = getenv("CLINFER_POLICY"), *config = getenv("XDG_CONFIG_HOME"),
               *home = getenv("HOME");
    if (named && named[0])
        return named;
    *found = config && config[0] == '/'
                 ? path_of("%s/clinfer/policy.yaml", config)
                 : path_of("%s/.config/clinfer/policy.yaml", home && home[0] == '/' ? home : ".");
    if (found->text[0] != '/' || access(found->text, F_OK) != 0)
        *found = path_of("%s/clinfer/policy.yaml", SYSCONFDIR);
    return found->text[0] == '/' && access(found->text, F_OK) == 0 ? found->text : NULL;
}

clinfer_status policy_load(const char *path, struct policy *policy, clinfer_error *error)
{
    *policy = (struct policy){0};
    struct path found;
    if (!path && !(path = find_policy(&found)))
        return CLINFER_OK;
    struct bytes text = {0};
    clinfer_status status = file_read(path, MIB, &text, error);
    if (status == CLINFER_OK)
        status = policy_parse(path, text.data, text.size, policy, error);
    bytes_free(&text);
    return status;
}

void policy_free(struct policy *policy)
{
    if (!policy)
        return;
    arena_free(&policy->arena);
    *policy = (struct policy){0};
}
