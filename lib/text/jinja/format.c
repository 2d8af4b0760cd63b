/* Python's two ways to fill a string, with plain fields only. */
#include "text/jinja/builtins.h"

#include "text/jinja/print.h"
#include "text/jinja/python_text.h"

static void print_percent_field(struct machine *machine, char conversion, struct value value,
                                struct marked_bytes *out)
{
    bool whole = conversion == 'd' || conversion == 'i';
    if (conversion == 's')
        print_value(machine, value, out);
    else if (conversion == 'r')
        print_representation(machine, value, out);
    else if (whole && value_is_whole(value))
        print_value(machine, value_integer(value.integer), out);
    else
        machine_fail(machine, "formatting supports only %%s, %%r, and %%d of an integer");
}

struct value format_with_percent(struct machine *machine, struct marked_view format,
                                 struct list values)
{
    struct marked_bytes out = {0};
    size_t used = 0;
    for (size_t start = 0; start < format.text.size && machine_ok(machine);) {
        size_t percent = view_find(format.text, start, view_of("%"));
        machine_write(machine, &out, marked_slice(format, start, percent));
        start = percent + 2;
        if (percent == format.text.size)
            break;
        if (start > format.text.size)
            machine_fail(machine, "a format ends in %%");
        else if (format.text.data[percent + 1] == '%')
            machine_write(machine, &out, marked_slice(format, percent, percent + 1));
        else if (used++ < values.count)
            print_percent_field(machine, format.text.data[percent + 1], values.items[used - 1],
                                &out);
    }
    if (used != values.count)
        machine_fail(machine, "a format has %zu fields for %zu values", used, values.count);
    return value_take_bytes(machine, &out);
}

static struct value brace_field(struct call *call, struct text_view field, int64_t *next_index)
{
    struct list positional = call->arguments.positional;
    int64_t index = field.size ? -1 : (*next_index)++;
    if (field.size && !python_parse_integer(field, &index))
        index = -1;
    if (index >= 0 && (uint64_t)index < positional.count)
        return positional.items[index];
    const struct value *named = dict_find(call->machine, &call->arguments.named, value_text(field));
    return named ? *named
                 : VALUE_FAIL(call->machine, "format has no value for {%.*s}", VIEW_FORMAT(field));
}

struct value format_with_braces(struct call *call)
{
    struct marked_view format = call->self.string;
    struct marked_bytes out = {0};
    int64_t next_index = 0;
    for (size_t i = 0; i < format.text.size && machine_ok(call->machine); i++) {
        char character = format.text.data[i];
        bool brace = character == '{' || character == '}';
        if (!brace || (i + 1 < format.text.size && format.text.data[i + 1] == character)) {
            machine_write(call->machine, &out, marked_slice(format, i, i + 1));
            i += brace;
            continue;
        }
        size_t end = view_find(format.text, i, view_of("}"));
        if (end == i || end == format.text.size)
            machine_fail(call->machine, "a format has a single \"%c\"", character);
        else
            print_value(call->machine,
                        brace_field(call, view_slice(format.text, i + 1, end), &next_index), &out);
        i = end;
    }
    return value_take_bytes(call->machine, &out);
}
