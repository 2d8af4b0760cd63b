/* Dots, brackets and slices. */
#include "text/jinja/operators.h"

#include "base/utf8.h"
#include "text/jinja/builtins.h"

static struct value loop_attribute(struct value loop, struct text_view name)
{
    const struct list *over = loop.loop.over;
    int64_t index = (int64_t)loop.loop.index, count = (int64_t)over->count;
    const struct {
        const char *name;
        struct value value;
    } attributes[] = {
        {"index", value_integer(index + 1)},
        {"index0", value_integer(index)},
        {"revindex", value_integer(count - index)},
        {"revindex0", value_integer(count - index - 1)},
        {"first", value_boolean(index == 0)},
        {"last", value_boolean(index == count - 1)},
        {"length", value_integer(count)},
        {"previtem", index > 0 ? over->items[index - 1] : value_missing(name)},
        {"nextitem", index + 1 < count ? over->items[index + 1] : value_missing(name)},
        {"depth", value_integer(1)},
        {"depth0", value_integer(0)},
    };
    for (size_t i = 0; i < COUNT_OF(attributes); i++)
        if (view_is(name, attributes[i].name))
            return attributes[i].value;
    return value_missing(name);
}

struct value value_attribute(struct machine *machine, struct value subject, struct text_view name)
{
    if (subject.kind == VALUE_UNDEFINED)
        return value_refuse(machine, "look into", subject);
    const struct builtin *method = builtin_find_method(subject.kind, name);
    if (method) {
        struct value *self = machine_allocate(machine, 1, sizeof *self);
        if (!self)
            return VALUE_OF_UNDEFINED;
        *self = subject;
        return (struct value){VALUE_FUNCTION, .function = {method, self}};
    }
    if (subject.kind == VALUE_LOOP)
        return loop_attribute(subject, name);
    bool has_keys = subject.kind == VALUE_DICT || subject.kind == VALUE_NAMESPACE;
    const struct value *found =
        has_keys ? dict_find(machine, subject.dict, value_text(name)) : NULL;
    return found ? *found : value_missing(name);
}

static int64_t sequence_length(struct machine *machine, struct value sequence)
{
    if (sequence.kind == VALUE_LIST)
        return (int64_t)sequence.list.count;
    machine_step(machine, sequence.string.text.size / BYTES_PER_STEP);
    return (int64_t)utf8_count(sequence.string.text);
}

static struct value take_characters(struct marked_view string, int64_t first, size_t count)
{
    size_t start = 0;
    for (; first > 0; first--)
        start += utf8_at(string.text, start).size;
    size_t end = start;
    for (; count; count--)
        end += utf8_at(string.text, end).size;
    return value_string(marked_slice(string, start, end));
}

struct value value_subscript(struct machine *machine, struct value subject, struct value key)
{
    const struct value *found =
        subject.kind == VALUE_DICT ? dict_find(machine, subject.dict, key) : NULL;
    if (found)
        return *found;
    if (key.kind == VALUE_STRING)
        return value_attribute(machine, subject, key.string.text);
    if (subject.kind == VALUE_UNDEFINED)
        return value_refuse(machine, "look into", subject);
    if (!value_is_whole(key) || (subject.kind != VALUE_LIST && subject.kind != VALUE_STRING))
        return VALUE_OF_UNDEFINED;
    int64_t length = sequence_length(machine, subject);
    int64_t index = key.integer < 0 ? key.integer + length : key.integer;
    if (index < 0 || index >= length)
        return VALUE_OF_UNDEFINED;
    return subject.kind == VALUE_LIST ? subject.list.items[index]
                                      : take_characters(subject.string, index, 1);
}

static int64_t slice_bound(struct value bound, int64_t length, bool backwards, bool is_start)
{
    int64_t lowest = backwards ? -1 : 0, highest = length + lowest;
    if (bound.kind == VALUE_NONE)
        return is_start == backwards ? highest : lowest;
    int64_t index = bound.integer < 0 ? bound.integer + length : bound.integer;
    return index < lowest ? lowest : index > highest ? highest : index;
}

size_t range_length(int64_t start, int64_t stop, int64_t step)
{
    if (step > 0 ? start >= stop : start <= stop)
        return 0;
    uint64_t distance =
        step > 0 ? (uint64_t)stop - (uint64_t)start : (uint64_t)start - (uint64_t)stop;
    uint64_t count = (distance - 1) / (step > 0 ? (uint64_t)step : -(uint64_t)step) + 1;
    return count < SIZE_MAX ? (size_t)count : SIZE_MAX;
}

struct value value_slice(struct machine *machine, struct value subject,
                         const struct value bounds[3])
{
    if (subject.kind != VALUE_LIST && subject.kind != VALUE_STRING)
        return value_refuse(machine, "slice", subject);
    for (size_t i = 0; i < 3; i++)
        if (bounds[i].kind != VALUE_NONE && !value_is_whole(bounds[i]))
            return value_refuse(machine, "slice with", bounds[i]);
    int64_t step = bounds[2].kind == VALUE_NONE ? 1 : bounds[2].integer;
    if (step == 0)
        return VALUE_FAIL(machine, "a slice's step is zero");
    int64_t length = sequence_length(machine, subject);
    int64_t start = slice_bound(bounds[0], length, step < 0, true);
    size_t count = range_length(start, slice_bound(bounds[1], length, step < 0, false), step);
    if (subject.kind == VALUE_STRING && step == 1)
        return take_characters(subject.string, start, count);
    struct list all = value_items(machine, subject);
    if (step == 1 && count && all.count)
        return value_list((struct list){all.items + start, count, all.style});
    struct list taken = list_create(machine, all.count ? count : 0, all.style);
    for (size_t i = 0; i < taken.count; i++)
        taken.items[i] = all.items[start + (int64_t)i * step];
    return subject.kind == VALUE_LIST ? value_list(taken)
                                      : join_values(machine, taken, (struct marked_view){0});
}
