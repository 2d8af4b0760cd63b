/* Filters and methods of lists, mappings and loops. */
#include "text/jinja/builtins.h"

#include "base/utf8.h"
#include "text/jinja/operators.h"
#include "text/jinja/print.h"
#include "text/jinja/python_text.h"

enum selection {
    SELECTION_KEEPS = 1,
    SELECTION_BY_ATTRIBUTE = 2,
};

enum dict_part {
    DICT_KEYS,
    DICT_VALUES,
    DICT_ITEMS,
};

/* `path` is an index or names with dots between; left out, it gives the item itself. */
static struct value follow_path(struct machine *machine, struct value item, struct value path)
{
    if (path.kind != VALUE_STRING)
        return value_is_given(path) ? value_subscript(machine, item, path) : item;
    struct text_view text = path.string.text;
    for (size_t start = 0, end; start <= text.size && machine_step(machine, 1); start = end + 1) {
        end = view_find(text, start, view_of("."));
        struct text_view name = view_slice(text, start, end);
        int64_t index;
        item = value_subscript(machine, item,
                               python_parse_integer(name, &index) ? value_integer(index)
                                                                  : value_text(name));
    }
    return item;
}

static struct list follow_paths(struct machine *machine, struct value sequence, struct value path)
{
    struct list items = value_items(machine, sequence);
    struct list found = list_create(machine, items.count, LIST_GENERATOR);
    for (size_t i = 0; i < found.count; i++)
        found.items[i] = follow_path(machine, items.items[i], path);
    return found;
}

static struct value length(struct call *call)
{
    struct value self = call->self;
    if (self.kind == VALUE_STRING)
        return value_integer((int64_t)utf8_count(self.string.text));
    if (self.kind == VALUE_LIST || self.kind == VALUE_DICT)
        return value_integer(
            (int64_t)(self.kind == VALUE_LIST ? self.list.count : self.dict->count));
    return self.kind == VALUE_UNDEFINED ? value_integer(0)
                                        : value_refuse(call->machine, "take the length of", self);
}

static struct value to_list(struct call *call)
{
    struct list list = value_items(call->machine, call->self);
    list.style = LIST_PLAIN;
    return value_list(list);
}

static struct value item_at_end(struct call *call)
{
    struct value sequence = call->self.kind == VALUE_STRING ? call->self : to_list(call);
    return value_subscript(call->machine, sequence, value_integer(call->builtin->variant));
}

static struct value reverse(struct call *call)
{
    const struct value backwards[] = {VALUE_OF_NONE, VALUE_OF_NONE, value_integer(-1)};
    return value_slice(call->machine, call->self.kind == VALUE_STRING ? call->self : to_list(call),
                       backwards);
}

static struct value join(struct call *call)
{
    return join_values(call->machine, follow_paths(call->machine, call->self, call->parameters[1]),
                       value_to_string(call->machine, call->parameters[0]));
}

static struct value sum(struct call *call)
{
    struct list items = follow_paths(call->machine, call->self, call->parameters[0]);
    struct value total =
        value_is_given(call->parameters[1]) ? call->parameters[1] : value_integer(0);
    for (size_t i = 0; i < items.count && machine_ok(call->machine); i++)
        total = operator_apply(call->machine, OPERATOR_ADD, total, items.items[i]);
    return total;
}

static struct arguments arguments_after(struct arguments arguments, size_t count)
{
    arguments.positional.items += count;
    arguments.positional.count -= count;
    return arguments;
}

static struct value map(struct call *call)
{
    struct machine *machine = call->machine;
    const struct arguments *arguments = &call->arguments;
    const struct value *path =
        dict_find(machine, &arguments->named, value_text(view_of("attribute")));
    const struct value *fallback =
        dict_find(machine, &arguments->named, value_text(view_of("default")));
    bool by_filter = arguments->positional.count;
    if (!by_filter && !path)
        return VALUE_FAIL(machine, "map wants a filter or an attribute");
    struct list items =
        follow_paths(machine, value_is_true(call->self) ? call->self : VALUE_OF_UNDEFINED,
                     by_filter ? VALUE_OF_NONE : *path);
    for (size_t i = 0; i < items.count && machine_ok(machine); i++) {
        if (by_filter)
            items.items[i] = builtin_filter(
                machine, value_to_string(machine, arguments->positional.items[0]).text,
                items.items[i], arguments_after(*arguments, 1));
        else if (fallback && items.items[i].kind == VALUE_UNDEFINED)
            items.items[i] = *fallback;
    }
    return value_list(items);
}

static bool passes(struct machine *machine, struct value item, struct arguments test)
{
    if (test.positional.count == 0)
        return value_is_true(item);
    return builtin_test(machine, value_to_string(machine, test.positional.items[0]).text, item,
                        arguments_after(test, 1));
}

static struct value select_items(struct call *call)
{
    struct machine *machine = call->machine;
    struct arguments test = call->arguments;
    struct value path = VALUE_OF_NONE;
    if (call->builtin->variant & SELECTION_BY_ATTRIBUTE) {
        if (test.positional.count == 0)
            return VALUE_FAIL(machine, "%s wants an attribute", call->builtin->name);
        path = test.positional.items[0];
        test = arguments_after(test, 1);
    }
    struct list items =
        value_items(machine, value_is_true(call->self) ? call->self : VALUE_OF_UNDEFINED);
    struct list kept = list_create(machine, items.count, LIST_GENERATOR);
    kept.count = 0;
    for (size_t i = 0; i < items.count && kept.items && machine_ok(machine); i++)
        if (passes(machine, follow_path(machine, items.items[i], path), test) ==
            (call->builtin->variant & SELECTION_KEEPS))
            kept.items[kept.count++] = items.items[i];
    return value_list(kept);
}

/* Each item under the key by which it is sorted or told apart. */
static struct dict keyed_items(struct machine *machine, struct value sequence,
                               struct value case_sensitive, struct value path)
{
    struct list items = value_items(machine, sequence);
    struct entry *entries = machine_allocate(machine, items.count, sizeof *entries);
    size_t count = entries ? items.count : 0;
    for (size_t i = 0; i < count; i++) {
        struct value key = follow_path(machine, items.items[i], path);
        if (key.kind == VALUE_STRING && !value_is_true(case_sensitive))
            key = string_to_lower(machine, key.string);
        entries[i] = (struct entry){key, items.items[i]};
    }
    return (struct dict){entries, count, count};
}

static struct value list_part(struct machine *machine, const struct dict *dict, enum dict_part part)
{
    struct list list = list_create(machine, dict->count, LIST_PLAIN);
    for (size_t i = 0; i < dict->count && list.items; i++) {
        const struct entry *entry = &dict->entries[i];
        if (part == DICT_ITEMS)
            list.items[i] = value_pair(machine, entry->key, entry->value);
        else
            list.items[i] = part == DICT_KEYS ? entry->key : entry->value;
    }
    return value_list(list);
}

static struct value sorted(struct machine *machine, struct dict keyed, struct value reversed)
{
    entries_sort(machine, keyed.entries, keyed.count, value_is_true(reversed));
    return list_part(machine, &keyed, DICT_VALUES);
}

static struct value sort(struct call *call)
{
    const struct value *given = call->parameters;
    return sorted(call->machine, keyed_items(call->machine, call->self, given[1], given[2]),
                  given[0]);
}

static struct value dict_part(struct call *call)
{
    if (call->self.kind == VALUE_UNDEFINED)
        return value_list((struct list){0});
    if (call->self.kind != VALUE_DICT)
        return value_refuse(call->machine, "take the items of", call->self);
    return list_part(call->machine, call->self.dict, (enum dict_part)call->builtin->variant);
}

static struct value sort_dict(struct call *call)
{
    const struct value *given = call->parameters;
    if (call->self.kind != VALUE_DICT)
        return value_refuse(call->machine, "sort the items of", call->self);
    bool by_value = view_is(value_to_string(call->machine, given[1]).text, "value");
    struct value items = list_part(call->machine, call->self.dict, DICT_ITEMS);
    return sorted(call->machine,
                  keyed_items(call->machine, items, given[0], value_integer(by_value)), given[2]);
}

static struct value extreme(struct call *call)
{
    struct dict keyed =
        keyed_items(call->machine, call->self, call->parameters[0], call->parameters[1]);
    size_t best = 0;
    for (size_t i = 1; i < keyed.count; i++) {
        int order = value_compare(call->machine, keyed.entries[i].key, keyed.entries[best].key);
        if (call->builtin->variant < 0 ? order < 0 : order > 0)
            best = i;
    }
    return keyed.count ? keyed.entries[best].value : VALUE_OF_UNDEFINED;
}

static struct value unique(struct call *call)
{
    struct dict keyed =
        keyed_items(call->machine, call->self, call->parameters[0], call->parameters[1]);
    struct dict seen = {0};
    for (size_t i = 0; i < keyed.count && machine_ok(call->machine); i++)
        if (!dict_find(call->machine, &seen, keyed.entries[i].key))
            dict_set(call->machine, &seen, keyed.entries[i].key, keyed.entries[i].value);
    return list_part(call->machine, &seen, DICT_VALUES);
}

static struct value get(struct call *call)
{
    const struct value *found = dict_find(call->machine, call->self.dict, call->parameters[0]);
    if (found)
        return *found;
    return call->arguments.positional.count > 1 ? call->parameters[1] : VALUE_OF_NONE;
}

static struct value count_items(struct call *call)
{
    struct list items = value_items(call->machine, call->self);
    int64_t count = 0;
    for (size_t i = 0; i < items.count; i++)
        count += value_equal(call->machine, items.items[i], call->parameters[0]);
    return value_integer(count);
}

static struct value index_of(struct call *call)
{
    struct list items = value_items(call->machine, call->self);
    for (size_t i = 0; i < items.count; i++)
        if (value_equal(call->machine, items.items[i], call->parameters[0]))
            return value_integer((int64_t)i);
    return VALUE_FAIL(call->machine, "index: the value is not in the list");
}

static struct value cycle(struct call *call)
{
    struct list choices = call->arguments.positional;
    return choices.count ? choices.items[call->self.loop.index % choices.count]
                         : VALUE_FAIL(call->machine, "cycle wants some values");
}

const struct builtin collection_filters[] = {
    {"length", length, "", 0},
    {"count", length, "", 0},
    {"list", to_list, "", 0},
    {"first", item_at_end, "", 0},
    {"last", item_at_end, "", -1},
    {"reverse", reverse, "", 0},
    {"join", join, "d attribute", 0},
    {"sum", sum, "attribute start", 0},
    {"map", map, "*", 0},
    {"select", select_items, "*", SELECTION_KEEPS},
    {"reject", select_items, "*", 0},
    {"selectattr", select_items, "*", SELECTION_KEEPS | SELECTION_BY_ATTRIBUTE},
    {"rejectattr", select_items, "*", SELECTION_BY_ATTRIBUTE},
    {"items", dict_part, "", DICT_ITEMS},
    {"sort", sort, "reverse case_sensitive attribute", 0},
    {"dictsort", sort_dict, "case_sensitive by reverse", 0},
    {"min", extreme, "case_sensitive attribute", -1},
    {"max", extreme, "case_sensitive attribute", 1},
    {"unique", unique, "case_sensitive attribute", 0},
    {0},
};

const struct builtin dict_methods[] = {
    {"get", get, "key default", 0},
    {"keys", dict_part, "", DICT_KEYS},
    {"values", dict_part, "", DICT_VALUES},
    {"items", dict_part, "", DICT_ITEMS},
    {0},
};

const struct builtin list_methods[] = {
    {"count", count_items, "value", 0},
    {"index", index_of, "value", 0},
    {0},
};

const struct builtin loop_methods[] = {
    {"cycle", cycle, "*", 0},
    {0},
};
