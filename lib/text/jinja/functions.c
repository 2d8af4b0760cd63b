/* Global functions, and filters of numbers and of any value. */
#include "text/jinja/builtins.h"

#include "text/jinja/operators.h"
#include "text/jinja/print.h"
#include "text/jinja/python_text.h"

#include <locale.h>
#include <math.h>

#define MAX_RANGE 100000 /* as in Jinja's sandbox */

static struct value use_default(struct call *call)
{
    bool missing = call->self.kind == VALUE_UNDEFINED ||
                   (value_is_true(call->parameters[1]) && !value_is_true(call->self));
    if (!missing)
        return call->self;
    bool given = call->arguments.positional.count || call->parameters[0].kind != VALUE_UNDEFINED;
    return given ? call->parameters[0] : value_text(view_of(""));
}

/* A string's number, or the value as it is. */
static struct value read_number(struct value value)
{
    if (value.kind != VALUE_STRING)
        return value;
    struct text_view text = value.string.text;
    text = view_slice(text, 0, python_strip_end(text, view_of(NULL)));
    text = view_slice(text, python_strip_start(text, view_of(NULL)), text.size);
    int64_t integer;
    double real;
    if (python_parse_integer(text, &integer))
        return value_integer(integer);
    return python_parse_real(text, &real) ? value_real(real) : value;
}

static struct value to_number(struct call *call)
{
    bool whole = call->builtin->variant == VALUE_INTEGER;
    struct value number = read_number(call->self);
    if (number.kind == VALUE_UNDEFINED)
        return value_refuse(call->machine, "convert", number);
    if (whole && value_is_whole(number))
        return value_integer(number.integer);
    if (whole && number.kind == VALUE_REAL && fabs(number.real) < 0x1p63)
        return value_integer((int64_t)number.real);
    if (!whole && value_is_number(number))
        return value_real(value_as_real(number));
    if (call->parameters[0].kind != VALUE_UNDEFINED)
        return call->parameters[0];
    return whole ? value_integer(0) : value_real(0);
}

static struct value absolute(struct call *call)
{
    bool negative = value_compare(call->machine, call->self, value_integer(0)) < 0;
    return operator_apply(call->machine, negative ? OPERATOR_SUBTRACT : OPERATOR_ADD,
                          value_integer(0), call->self);
}

static struct value round_number(struct call *call)
{
    if (!value_is_number(call->self))
        return value_refuse(call->machine, "round", call->self);
    struct text_view method = value_to_string(call->machine, call->parameters[1]).text;
    double scale = pow(10, (double)call_integer(call, 0, 0));
    double number = value_as_real(call->self), scaled = number * scale;
    if (view_is(method, "ceil") || view_is(method, "floor"))
        return value_real((view_is(method, "ceil") ? ceil(scaled) : floor(scaled)) / scale);
    if (value_is_whole(call->self) && scale >= 1)
        return call->self;
    /* Python rounds the exact value, so a tie that the product only appears to be is none. */
    double lost = fma(number, scale, -scaled);
    bool false_tie = lost != 0 && fabs(scaled - trunc(scaled)) == 0.5;
    return value_real((false_tie ? scaled + copysign(0.5, lost) : rint(scaled)) / scale);
}

/* transformers' filter: unlike Jinja's, it neither sorts keys nor escapes HTML. */
static struct value to_json(struct call *call)
{
    struct machine *machine = call->machine;
    const struct value *given = call->parameters;
    struct json_style style = {
        .ensure_ascii = value_is_true(given[0]),
        .indented = value_is_given(given[1]),
        .sort_keys = value_is_true(given[3]),
        .key_separator.text = view_of(": "),
    };
    style.item_separator.text = view_of(style.indented ? "," : ", ");
    if (style.indented)
        style.indent = indentation_of(machine, given[1]);
    if (value_is_given(given[2])) {
        struct list separators = value_items(machine, given[2]);
        if (separators.count != 2)
            return VALUE_FAIL(machine, "tojson wants two separators");
        style.item_separator = value_to_string(machine, separators.items[0]);
        style.key_separator = value_to_string(machine, separators.items[1]);
    }
    struct marked_bytes text = {0};
    print_json(machine, call->self, &style, &text);
    return value_take_bytes(machine, &text);
}

static struct value range(struct call *call)
{
    bool has_start = call->arguments.positional.count > 1;
    int64_t start = has_start ? call_integer(call, 0, 0) : 0, step = call_integer(call, 2, 1);
    if (step == 0)
        return VALUE_FAIL(call->machine, "a range's step is zero");
    size_t count = range_length(start, call_integer(call, has_start, 0), step);
    if (count > MAX_RANGE)
        return VALUE_FAIL(call->machine, "a range has more than %d items", MAX_RANGE);
    struct list list = list_create(call->machine, count, LIST_PLAIN);
    for (size_t i = 0; i < list.count; i++)
        list.items[i] = value_integer(i ? list.items[i - 1].integer + step : start);
    return value_list(list);
}

static void copy_entries(struct machine *machine, const struct dict *from, struct dict *to)
{
    for (size_t i = 0; i < from->count && machine_ok(machine); i++)
        dict_set(machine, to, from->entries[i].key, from->entries[i].value);
}

static void copy_pairs(struct machine *machine, struct list pairs, struct dict *to)
{
    for (size_t i = 0; i < pairs.count && machine_ok(machine); i++) {
        struct list pair = value_items(machine, pairs.items[i]);
        if (pair.count == 2)
            dict_set(machine, to, pair.items[0], pair.items[1]);
        else
            machine_fail(machine, "a mapping is made from pairs");
    }
}

static struct value make_mapping(struct call *call)
{
    struct value mapping = value_new_dict(call->machine);
    if (mapping.kind != VALUE_DICT)
        return mapping;
    for (size_t i = 0; i < call->arguments.positional.count; i++) {
        struct value source = call->arguments.positional.items[i];
        if (source.kind == VALUE_DICT)
            copy_entries(call->machine, source.dict, mapping.dict);
        else
            copy_pairs(call->machine, value_items(call->machine, source), mapping.dict);
    }
    copy_entries(call->machine, &call->arguments.named, mapping.dict);
    mapping.kind = (enum value_kind)call->builtin->variant;
    return mapping;
}

static struct value raise_exception(struct call *call)
{
    struct machine *machine = call->machine;
    struct text_view message = value_to_string(machine, call->parameters[0]).text;
    LATCH(&machine->latch, CLINFER_ERROR_INPUT, machine->origin,
          "the chat template refuses these messages: %.*s", (int)size_min(message.size, 900),
          message.data);
    return VALUE_OF_UNDEFINED;
}

static struct value format_time(struct call *call)
{
    struct machine *machine = call->machine;
    struct marked_view format = call_string(call, 0);
    size_t room = 1024 + 64 * format.text.size; /* no conversion makes more of its two bytes */
    char *pattern = machine_allocate(machine, format.text.size + 1 + room, 1);
    struct tm local;
    locale_t english = pattern ? newlocale(LC_TIME_MASK, "C", (locale_t)0) : (locale_t)0;
    if (!english)
        return VALUE_FAIL(machine, "cannot format the time");
    memcpy(pattern, format.text.data, format.text.size);
    char *text = pattern + format.text.size + 1;
    size_t size =
        localtime_r(&machine->now, &local) ? strftime_l(text, room, pattern, &local, english) : 0;
    freelocale(english);
    struct marked_bytes formatted = {0};
    bytes_append(&formatted.text, text, size);
    machine_wrote(machine, &formatted, mark_of(format));
    return value_take_bytes(machine, &formatted);
}

const struct builtin scalar_filters[] = {
    {"tojson", to_json, "ensure_ascii indent separators sort_keys", 0},
    {"default", use_default, "default_value boolean", 0},
    {"d", use_default, "default_value boolean", 0},
    {"int", to_number, "default", VALUE_INTEGER},
    {"float", to_number, "default", VALUE_REAL},
    {"abs", absolute, "", 0},
    {"round", round_number, "precision method", 0},
    {0},
};

const struct builtin global_functions[] = {
    {"range", range, "start stop step", 0},
    {"dict", make_mapping, "*", VALUE_DICT},
    {"namespace", make_mapping, "*", VALUE_NAMESPACE},
    {"raise_exception", raise_exception, "message", 0},
    {"strftime_now", format_time, "format", 0},
    {0},
};
