#include "text/jinja/value.h"

#include "base/utf8.h"
#include "text/jinja/python_text.h"
#include "text/json_fields.h"

struct value value_new_dict(struct machine *machine)
{
    struct dict *dict = machine_allocate(machine, 1, sizeof *dict);
    return dict ? (struct value){VALUE_DICT, .dict = dict} : VALUE_OF_UNDEFINED;
}

struct list list_create(struct machine *machine, size_t count, enum list_style style)
{
    struct value *items = machine_allocate(machine, count, sizeof *items);
    return (struct list){items, items ? count : 0, style};
}

struct value value_pair(struct machine *machine, struct value first, struct value second)
{
    struct list pair = list_create(machine, 2, LIST_TUPLE);
    if (pair.count) {
        pair.items[0] = first;
        pair.items[1] = second;
    }
    return value_list(pair);
}

struct value value_concatenate(struct machine *machine, struct marked_view left,
                               struct marked_view right)
{
    size_t size = left.text.size + right.text.size;
    bool marked = mark_of(left) || mark_of(right);
    char *text = machine_allocate(machine, size, marked ? 2 : 1);
    if (!text)
        return value_text(view_of(""));
    const struct marked_view parts[] = {left, right};
    for (size_t i = 0, filled = 0; i < COUNT_OF(parts); filled += parts[i++].text.size) {
        if (parts[i].text.size)
            memcpy(text + filled, parts[i].text.data, parts[i].text.size);
        if (marked && parts[i].from_message)
            memcpy(text + size + filled, parts[i].from_message, parts[i].text.size);
    }
    return value_string((struct marked_view){{text, size}, marked ? text + size : NULL});
}

struct value value_take_bytes(struct machine *machine, struct marked_bytes *bytes)
{
    struct value string = value_text(view_of(""));
    if (machine_ok(machine))
        string = value_concatenate(machine, marked_contents(bytes), string.string);
    marked_free(bytes);
    return string;
}

static struct value string_from_json(struct machine *machine, struct text_view text, enum mark mark)
{
    char *flags = mark ? machine_allocate(machine, text.size, 1) : NULL;
    if (flags)
        memset(flags, (int)mark, text.size);
    return value_string((struct marked_view){text, flags});
}

static bool is_plain_role(const char *key, const json_t *json)
{
    struct text_view role = view_of_json(json);
    if (strcmp(key, "role") != 0 || role.size == 0)
        return false;
    for (size_t i = 0; i < role.size; i++)
        if (!is_name_character(role.data[i]))
            return false;
    return true;
}

static struct value dict_from_json(struct machine *machine, json_t *object, enum mark mark)
{
    if (mark && view_is(text_at(object, "role"), "assistant"))
        mark = MARK_ASSISTANT;
    struct value value = value_new_dict(machine);
    struct entry *entries = machine_allocate(machine, json_object_size(object), sizeof *entries);
    if (!entries || value.kind != VALUE_DICT)
        return VALUE_OF_UNDEFINED;
    *value.dict = (struct dict){entries, .capacity = json_object_size(object)};
    for (void *item = json_object_iter(object); item; item = json_object_iter_next(object, item)) {
        const char *key = json_object_iter_key(item);
        const json_t *json = json_object_iter_value(item);
        entries[value.dict->count++] = (struct entry){
            string_from_json(machine, view_of(key), mark),
            value_from_json(machine, json, is_plain_role(key, json) ? MARK_NONE : mark),
        };
    }
    return value;
}

static struct value list_from_json(struct machine *machine, const json_t *array, enum mark mark)
{
    struct list list = list_create(machine, json_array_size(array), LIST_PLAIN);
    for (size_t i = 0; i < list.count; i++)
        list.items[i] = value_from_json(machine, json_array_get(array, i), mark);
    return value_list(list);
}

struct value value_from_json(struct machine *machine, const json_t *json, enum mark mark)
{
    if (json_is_string(json))
        return string_from_json(machine, view_of_json(json), mark);
    if (json_is_integer(json))
        return value_integer(json_integer_value(json));
    if (json_is_real(json))
        return value_real(json_real_value(json));
    if (json_is_boolean(json))
        return value_boolean(json_is_true(json));
    if (!json || json_is_null(json) || !machine_descend(machine))
        return VALUE_OF_NONE;
    struct value value = json_is_array(json) ? list_from_json(machine, json, mark)
                                             : dict_from_json(machine, (json_t *)json, mark);
    machine->depth--;
    return value;
}

struct value *dict_find(struct machine *machine, const struct dict *dict, struct value key)
{
    machine_step(machine, dict->count / 8);
    for (size_t i = 0; i < dict->count; i++)
        if (value_equal(machine, dict->entries[i].key, key))
            return &dict->entries[i].value;
    return NULL;
}

void dict_set(struct machine *machine, struct dict *dict, struct value key, struct value value)
{
    struct value *existing = dict_find(machine, dict, key);
    if (existing) {
        *existing = value;
        return;
    }
    if (dict->count == dict->capacity) {
        size_t capacity = 2 * dict->capacity + 2;
        struct entry *entries = machine_allocate(machine, capacity, sizeof *entries);
        if (!entries)
            return;
        for (size_t i = 0; i < dict->count; i++)
            entries[i] = dict->entries[i];
        *dict = (struct dict){entries, dict->count, capacity};
    }
    dict->entries[dict->count++] = (struct entry){key, value};
}

const char *value_type_name(struct value value)
{
    static const char *const names[] = {
        [VALUE_UNDEFINED] = "an undefined value",
        [VALUE_NONE] = "none",
        [VALUE_BOOLEAN] = "a boolean",
        [VALUE_INTEGER] = "an integer",
        [VALUE_REAL] = "a float",
        [VALUE_STRING] = "a string",
        [VALUE_LIST] = "a list",
        [VALUE_DICT] = "a mapping",
        [VALUE_NAMESPACE] = "a namespace",
        [VALUE_LOOP] = "a loop",
        [VALUE_MACRO] = "a macro",
        [VALUE_FUNCTION] = "a function",
    };
    return names[value.kind];
}

struct value value_refuse(struct machine *machine, const char *action, struct value value)
{
    if (value.kind == VALUE_UNDEFINED && value.missing_name.size)
        return VALUE_FAIL(machine, "\"%.*s\" is undefined", VIEW_FORMAT(value.missing_name));
    return VALUE_FAIL(machine, "cannot %s %s", action, value_type_name(value));
}

bool value_is_true(struct value value)
{
    if (value_is_number(value))
        return value_as_real(value) != 0;
    if (value.kind == VALUE_STRING)
        return value.string.text.size;
    if (value.kind == VALUE_LIST)
        return value.list.count || value.list.style == LIST_GENERATOR;
    return value.kind == VALUE_DICT ? value.dict->count : value_is_given(value);
}

static bool lists_equal(struct machine *machine, struct list a, struct list b)
{
    bool equal = a.count == b.count && a.style == b.style && machine_step(machine, a.count);
    for (size_t i = 0; equal && i < a.count; i++)
        equal = value_equal(machine, a.items[i], b.items[i]);
    return equal;
}

static bool dicts_equal(struct machine *machine, const struct dict *a, const struct dict *b)
{
    bool equal = a->count == b->count;
    for (size_t i = 0; equal && i < a->count; i++) {
        const struct value *other = dict_find(machine, b, a->entries[i].key);
        equal = other && machine_ok(machine) && value_equal(machine, a->entries[i].value, *other);
    }
    return equal;
}

bool value_equal(struct machine *machine, struct value a, struct value b)
{
    if (value_is_whole(a) && value_is_whole(b))
        return a.integer == b.integer;
    if (value_is_number(a) && value_is_number(b))
        return value_as_real(a) == value_as_real(b);
    if (a.kind != b.kind)
        return false;
    if (a.kind == VALUE_STRING)
        return a.string.text.size == b.string.text.size &&
               machine_step(machine, a.string.text.size / BYTES_PER_STEP) &&
               view_equal(a.string.text, b.string.text);
    if (a.kind == VALUE_NAMESPACE)
        return a.dict == b.dict;
    if (a.kind != VALUE_LIST && a.kind != VALUE_DICT)
        return !value_is_given(a);
    if (!machine_descend(machine))
        return false;
    bool equal = a.kind == VALUE_LIST ? lists_equal(machine, a.list, b.list)
                                      : dicts_equal(machine, a.dict, b.dict);
    machine->depth--;
    return equal;
}

#define ORDER_OF(a, b) (((a) > (b)) - ((a) < (b)))

static int compare_lists(struct machine *machine, struct list a, struct list b)
{
    if (!machine_descend(machine))
        return 0;
    size_t shared = size_min(a.count, b.count), i = 0;
    while (i < shared && machine_step(machine, 1) && value_equal(machine, a.items[i], b.items[i]))
        i++;
    int order =
        i < shared ? value_compare(machine, a.items[i], b.items[i]) : ORDER_OF(a.count, b.count);
    machine->depth--;
    return order;
}

int value_compare(struct machine *machine, struct value a, struct value b)
{
    if (value_is_whole(a) && value_is_whole(b))
        return ORDER_OF(a.integer, b.integer);
    if (value_is_number(a) && value_is_number(b))
        return ORDER_OF(value_as_real(a), value_as_real(b));
    if (a.kind == VALUE_LIST && b.kind == VALUE_LIST)
        return compare_lists(machine, a.list, b.list);
    if (a.kind != VALUE_STRING || b.kind != VALUE_STRING) {
        machine_fail(machine, "cannot compare %s with %s", value_type_name(a), value_type_name(b));
        return 0;
    }
    struct text_view left = a.string.text, right = b.string.text;
    size_t shared = size_min(left.size, right.size);
    if (!machine_step(machine, shared / BYTES_PER_STEP))
        return 0;
    int order = shared ? memcmp(left.data, right.data, shared) : 0;
    return order ? order : ORDER_OF(left.size, right.size);
}

struct list value_items(struct machine *machine, struct value value)
{
    struct list list = {0};
    if (value.kind == VALUE_LIST) {
        list = value.list;
    } else if (value.kind == VALUE_DICT) {
        list = list_create(machine, value.dict->count, LIST_PLAIN);
        for (size_t i = 0; i < list.count; i++)
            list.items[i] = value.dict->entries[i].key;
    } else if (value.kind == VALUE_STRING) {
        list = list_create(machine, utf8_count(value.string.text), LIST_PLAIN);
        for (size_t i = 0, start = 0, end; i < list.count; i++, start = end) {
            end = start + utf8_at(value.string.text, start).size;
            list.items[i] = value_string(marked_slice(value.string, start, end));
        }
    } else if (value.kind != VALUE_UNDEFINED) {
        value_refuse(machine, "loop over", value);
    }
    return machine_step(machine, list.count / 8) ? list : (struct list){0};
}

void entries_sort(struct machine *machine, struct entry *entries, size_t count, bool reverse)
{
    /* By insertion: templates sort a tool's few parameters, and the step limit bounds the rest. */
    for (size_t i = 1; i < count; i++) {
        struct entry moved = entries[i];
        size_t place = i;
        for (; place && machine_step(machine, 1); place--) {
            int order = value_compare(machine, entries[place - 1].key, moved.key);
            if (reverse ? order >= 0 : order <= 0)
                break;
            entries[place] = entries[place - 1];
        }
        entries[place] = moved;
    }
}
