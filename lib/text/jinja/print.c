#include "text/jinja/print.h"

#include "base/utf8.h"
#include "text/jinja/python_text.h"

#include <inttypes.h>
#include <math.h>
#include <utf8proc.h>

struct printer {
    struct machine *machine;
    struct marked_bytes *out;
    const struct json_style *style;
    bool json; /* otherwise Python's syntax */
    size_t level;
};

static void print_nested(struct printer *printer, struct value value);

static void write_text(struct printer *printer, const char *text)
{
    machine_write_text(printer->machine, printer->out, text);
}

static bool is_printable(int32_t code)
{
    utf8proc_category_t category = utf8proc_category(code);
    return code == ' ' || (category != UTF8PROC_CATEGORY_CN && category < UTF8PROC_CATEGORY_ZS);
}

static bool escape_for_python(int32_t code, struct bytes *out)
{
    if (is_printable(code))
        return false;
    if (code < 0x100)
        bytes_printf(out, "\\x%02x", (unsigned)code);
    else
        bytes_printf(out, code < 0x10000 ? "\\u%04x" : "\\U%08x", (unsigned)code);
    return true;
}

static bool escape_for_json(int32_t code, bool ensure_ascii, struct bytes *out)
{
    unsigned beyond = (unsigned)code - 0x10000;
    if (code == '\b' || code == '\f')
        bytes_append_text(out, code == '\b' ? "\\b" : "\\f");
    else if (code >= ' ' && (!ensure_ascii || code <= '~'))
        return false;
    else if (code < 0x10000)
        bytes_printf(out, "\\u%04x", (unsigned)code);
    else
        bytes_printf(out, "\\u%04x\\u%04x", 0xd800 + (beyond >> 10), 0xdc00 + (beyond & 0x3ff));
    return true;
}

/* False if the character stands for itself. */
static bool escape(struct printer *printer, int32_t code, char quote)
{
    struct bytes *out = &printer->out->text;
    if (code < 0)
        return false;
    if (code == quote || code == '\\')
        bytes_printf(out, "\\%c", code);
    else if (code == '\n' || code == '\r' || code == '\t')
        bytes_append_text(out, code == '\n' ? "\\n" : code == '\r' ? "\\r" : "\\t");
    else
        return printer->json ? escape_for_json(code, printer->style->ensure_ascii, out)
                             : escape_for_python(code, out);
    return true;
}

static void print_quoted(struct printer *printer, struct marked_view string)
{
    bool double_quotes = printer->json || (view_contains(string.text, view_of("'")) &&
                                           !view_contains(string.text, view_of("\"")));
    const char *quote = double_quotes ? "\"" : "'";
    write_text(printer, quote);
    for (size_t start = 0; start < string.text.size && machine_ok(printer->machine);) {
        struct character character = utf8_at(string.text, start);
        struct marked_view original = marked_slice(string, start, start + character.size);
        if (escape(printer, character.code, *quote))
            machine_wrote(printer->machine, printer->out, mark_of(original));
        else
            machine_write(printer->machine, printer->out, original);
        start += character.size;
    }
    write_text(printer, quote);
}

static void start_line(struct printer *printer)
{
    if (!printer->style->indented || !machine_step(printer->machine, printer->level / 8))
        return;
    write_text(printer, "\n");
    for (size_t i = 0; i < printer->level; i++)
        machine_write(printer->machine, printer->out, printer->style->indent);
}

static void start_item(struct printer *printer, size_t index)
{
    if (index == 0)
        printer->level++;
    else
        machine_write(printer->machine, printer->out, printer->style->item_separator);
    start_line(printer);
}

static void end_items(struct printer *printer, size_t count, const char *closing)
{
    if (count && machine_ok(printer->machine)) {
        printer->level--;
        start_line(printer);
    }
    write_text(printer, closing);
}

static void print_list(struct printer *printer, struct list list)
{
    bool tuple = list.style == LIST_TUPLE && !printer->json;
    write_text(printer, tuple ? "(" : "[");
    for (size_t i = 0; i < list.count && machine_ok(printer->machine); i++) {
        start_item(printer, i);
        print_nested(printer, list.items[i]);
    }
    end_items(printer, list.count, !tuple ? "]" : list.count == 1 ? ",)" : ")");
}

static void print_dict(struct printer *printer, const struct dict *dict)
{
    struct entry *entries = dict->entries;
    if (printer->style->sort_keys && dict->count) {
        entries = machine_allocate(printer->machine, dict->count, sizeof *entries);
        if (!entries)
            return;
        memcpy(entries, dict->entries, dict->count * sizeof *entries);
        entries_sort(printer->machine, entries, dict->count, false);
    }
    write_text(printer, "{");
    for (size_t i = 0; i < dict->count && machine_ok(printer->machine); i++) {
        const char *quote = printer->json && entries[i].key.kind != VALUE_STRING ? "\"" : "";
        start_item(printer, i);
        write_text(printer, quote);
        print_nested(printer, entries[i].key);
        write_text(printer, quote);
        machine_write(printer->machine, printer->out, printer->style->key_separator);
        print_nested(printer, entries[i].value);
    }
    end_items(printer, dict->count, "}");
}

static void print_number(struct printer *printer, struct value number)
{
    struct bytes *out = &printer->out->text;
    if (number.kind == VALUE_INTEGER)
        bytes_printf(out, "%" PRId64, number.integer);
    else if (printer->json && !isfinite(number.real))
        bytes_append_text(out, isnan(number.real) ? "NaN"
                               : number.real < 0  ? "-Infinity"
                                                  : "Infinity");
    else
        python_print_real(number.real, out);
    machine_wrote(printer->machine, printer->out, MARK_NONE);
}

static void print_nested(struct printer *printer, struct value value)
{
    static const char *const booleans[2][2] = {{"False", "True"}, {"false", "true"}};
    if (!machine_descend(printer->machine))
        return;
    if (value.kind == VALUE_NONE)
        write_text(printer, printer->json ? "null" : "None");
    else if (value.kind == VALUE_BOOLEAN)
        write_text(printer, booleans[printer->json][value.integer]);
    else if (value_is_number(value))
        print_number(printer, value);
    else if (value.kind == VALUE_STRING)
        print_quoted(printer, value.string);
    else if (value.kind == VALUE_LIST)
        print_list(printer, value.list);
    else if (value.kind == VALUE_DICT)
        print_dict(printer, value.dict);
    else if (value.kind == VALUE_UNDEFINED && !printer->json)
        write_text(printer, "Undefined");
    else
        value_refuse(printer->machine, "print", value);
    printer->machine->depth--;
}

void print_json(struct machine *machine, struct value value, const struct json_style *style,
                struct marked_bytes *out)
{
    print_nested(&(struct printer){machine, out, style, .json = true}, value);
}

void print_representation(struct machine *machine, struct value value, struct marked_bytes *out)
{
    struct json_style style = {.item_separator.text = view_of(", "),
                               .key_separator.text = view_of(": ")};
    print_nested(&(struct printer){machine, out, &style, .json = false}, value);
}

void print_value(struct machine *machine, struct value value, struct marked_bytes *out)
{
    if (value.kind == VALUE_STRING)
        machine_write(machine, out, value.string);
    else if (value.kind != VALUE_UNDEFINED)
        print_representation(machine, value, out);
}

struct marked_view value_to_string(struct machine *machine, struct value value)
{
    if (value.kind == VALUE_STRING)
        return value.string;
    struct marked_bytes text = {0};
    print_value(machine, value, &text);
    return value_take_bytes(machine, &text).string;
}
