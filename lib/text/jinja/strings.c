/* Methods and filters of strings. Each byte keeps its mark wherever it goes. */
#include "text/jinja/builtins.h"

#include "base/utf8.h"
#include "text/jinja/operators.h"
#include "text/jinja/print.h"
#include "text/jinja/python_text.h"

#include <utf8proc.h>

enum side {
    SIDE_START = 1,
    SIDE_END,
    SIDE_BOTH,
};

enum letter_case {
    CASE_LOWER,
    CASE_UPPER,
    CASE_CAPITALIZED,
    CASE_TITLE_METHOD, /* a word is a run of letters */
    CASE_TITLE_FILTER, /* a word follows white space, a hyphen or an opening bracket */
};

struct value join_values(struct machine *machine, struct list items, struct marked_view separator)
{
    struct marked_bytes joined = {0};
    for (size_t i = 0; i < items.count; i++) {
        if (i)
            machine_write(machine, &joined, separator);
        print_value(machine, items.items[i], &joined);
    }
    return value_take_bytes(machine, &joined);
}

static struct value join(struct call *call)
{
    return join_values(call->machine, value_items(call->machine, call->parameters[0]),
                       call->self.string);
}

static struct value identity(struct call *call)
{
    return call->self;
}

static struct value strip(struct call *call)
{
    struct marked_view string = call->self.string;
    struct text_view characters =
        value_is_given(call->parameters[0]) ? call_string(call, 0).text : view_of(NULL);
    if (!machine_step(call->machine, characters.size / BYTES_PER_STEP * string.text.size))
        return VALUE_OF_UNDEFINED;
    if (call->builtin->variant & SIDE_START)
        string =
            marked_slice(string, python_strip_start(string.text, characters), string.text.size);
    if (call->builtin->variant & SIDE_END)
        string = marked_slice(string, 0, python_strip_end(string.text, characters));
    return value_string(string);
}

static bool starts_word(enum letter_case style, int32_t previous)
{
    if (style == CASE_TITLE_METHOD)
        return !utf8proc_islower(previous) && !utf8proc_isupper(previous);
    return style == CASE_TITLE_FILTER &&
           (python_is_space(previous) ||
            (previous > 0 && previous < 0x80 && strchr("-({[<", previous)));
}

static struct value change_case(struct machine *machine, struct marked_view string,
                                enum letter_case style)
{
    enum {
        SHARP_S = 0xdf
    };
    struct marked_bytes changed = {0};
    struct character character = {0};
    for (size_t start = 0; start < string.text.size && machine_ok(machine);
         start += character.size) {
        bool upper = style == CASE_UPPER ||
                     (style != CASE_LOWER && (start == 0 || starts_word(style, character.code)));
        character = utf8_at(string.text, start);
        if (character.code < 0)
            bytes_append(&changed.text, string.text.data + start, 1);
        else if (upper && character.code == SHARP_S)
            bytes_append_text(&changed.text, style == CASE_UPPER ? "SS" : "Ss");
        else
            utf8_append(&changed.text, upper ? utf8proc_toupper(character.code)
                                             : utf8proc_tolower(character.code));
        machine_wrote(machine, &changed, mark_of(marked_slice(string, start, start + 1)));
    }
    return value_take_bytes(machine, &changed);
}

struct value string_to_lower(struct machine *machine, struct marked_view string)
{
    return change_case(machine, string, CASE_LOWER);
}

static struct value recase(struct call *call)
{
    return change_case(call->machine, call->self.string, (enum letter_case)call->builtin->variant);
}

static bool has_affix(struct call *call, struct text_view affix)
{
    machine_step(call->machine, size_min(affix.size, call->self.string.text.size) / BYTES_PER_STEP);
    return machine_ok(call->machine) &&
           (call->builtin->variant == SIDE_START ? view_starts_with(call->self.string.text, affix)
                                                 : view_ends_with(call->self.string.text, affix));
}

static struct value test_affix(struct call *call)
{
    if (call->parameters[0].kind != VALUE_LIST)
        return value_boolean(has_affix(call, call_string(call, 0).text));
    struct list choices = value_items(call->machine, call->parameters[0]);
    for (size_t i = 0; i < choices.count; i++)
        if (has_affix(call, value_to_string(call->machine, choices.items[i]).text))
            return value_boolean(true);
    return value_boolean(false);
}

static struct value remove_affix(struct call *call)
{
    struct marked_view string = call->self.string;
    struct text_view affix = call_string(call, 0).text;
    if (!has_affix(call, affix))
        return call->self;
    return value_string(call->builtin->variant == SIDE_START
                            ? marked_slice(string, affix.size, string.text.size)
                            : marked_slice(string, 0, string.text.size - affix.size));
}

static struct value replace(struct call *call)
{
    struct machine *machine = call->machine;
    struct marked_view string = call->self.string;
    struct text_view old = value_to_string(machine, call->parameters[0]).text;
    struct marked_view replacement = value_to_string(machine, call->parameters[1]);
    struct marked_bytes replaced = {0};
    size_t copied = 0;
    uint64_t left = (uint64_t)call_integer(call, 2, -1);
    for (size_t from = 0; left && from <= string.text.size && machine_ok(machine); left--) {
        size_t found = view_find(string.text, from, old);
        if (found + old.size > string.text.size)
            break;
        machine_write(machine, &replaced, marked_slice(string, copied, found));
        machine_write(machine, &replaced, replacement);
        from = copied = found + old.size;
        if (old.size == 0)
            from += found < string.text.size ? utf8_at(string.text, found).size : 1;
    }
    if (replaced.text.size == 0 && copied == 0) {
        marked_free(&replaced);
        return call->self;
    }
    machine_write(machine, &replaced, marked_slice(string, copied, string.text.size));
    return value_take_bytes(machine, &replaced);
}

/* Where `wanted` last occurs, or SIZE_MAX. */
static size_t find_last(struct machine *machine, struct text_view text, struct text_view wanted)
{
    for (size_t end = text.size; end >= wanted.size; end--) {
        if (!machine_step(machine, wanted.size / BYTES_PER_STEP))
            break;
        if (view_ends_with(view_slice(text, 0, end), wanted))
            return end - wanted.size;
    }
    return SIZE_MAX;
}

/* The separator nearest to one side of the text; with none given, one white space character. */
static bool find_separator(struct machine *machine, struct text_view text,
                           struct text_view separator, enum side side, size_t *start, size_t *end)
{
    if (separator.data) {
        *start = side == SIDE_START ? view_find(text, 0, separator)
                                    : find_last(machine, text, separator);
        *end = *start + separator.size;
        return *start != SIZE_MAX && *end <= text.size;
    }
    for (size_t passed = 0; passed < text.size;) {
        struct character character =
            side == SIDE_START ? utf8_at(text, passed) : utf8_before(text, text.size - passed);
        passed += character.size;
        *start = side == SIDE_START ? passed - character.size : text.size - passed;
        *end = *start + character.size;
        if (python_is_space(character.code))
            return true;
    }
    return false;
}

/* Counts the parts, and stores them if `parts` has room. */
static size_t cut_parts(struct call *call, struct text_view separator, struct list parts)
{
    enum side side = (enum side)call->builtin->variant;
    uint64_t most_cuts = (uint64_t)call_integer(call, 1, -1);
    struct marked_view rest = call->self.string;
    for (size_t count = 0;;) {
        if (!separator.data && side == SIDE_START)
            rest = marked_slice(rest, python_strip_start(rest.text, separator), rest.text.size);
        else if (!separator.data)
            rest = marked_slice(rest, 0, python_strip_end(rest.text, separator));
        if (!separator.data && rest.text.size == 0)
            return count;
        size_t start, end;
        bool cuts = count < most_cuts &&
                    find_separator(call->machine, rest.text, separator, side, &start, &end);
        struct marked_view part = rest;
        if (cuts) {
            struct marked_view before = marked_slice(rest, 0, start);
            struct marked_view after = marked_slice(rest, end, rest.text.size);
            part = side == SIDE_START ? before : after;
            rest = side == SIDE_START ? after : before;
        }
        if (count < parts.count)
            parts.items[side == SIDE_START ? count : parts.count - 1 - count] = value_string(part);
        count++;
        if (!cuts)
            return count;
    }
}

static struct value split(struct call *call)
{
    struct text_view separator =
        value_is_given(call->parameters[0]) ? call_string(call, 0).text : view_of(NULL);
    if (separator.data && separator.size == 0)
        return VALUE_FAIL(call->machine, "cannot split at an empty separator");
    struct list parts =
        list_create(call->machine, cut_parts(call, separator, (struct list){0}), LIST_PLAIN);
    cut_parts(call, separator, parts);
    return value_list(parts);
}

/* Moves `start` past the line and its ending, and returns the line without the ending. */
static struct marked_view take_line(struct marked_view string, size_t *start)
{
    size_t first = *start;
    while (*start < string.text.size) {
        size_t end = *start;
        struct character character = utf8_at(string.text, end);
        int32_t code = character.code;
        *start += character.size;
        if ((code >= '\n' && code <= '\r') || (code >= 0x1c && code <= 0x1e) || code == 0x85 ||
            code == 0x2028 || code == 0x2029) {
            *start += code == '\r' && *start < string.text.size && string.text.data[*start] == '\n';
            return marked_slice(string, first, end);
        }
    }
    return marked_slice(string, first, *start);
}

static struct list lines_of(struct machine *machine, struct marked_view string)
{
    size_t count = 0;
    for (size_t start = 0; start < string.text.size; count++)
        take_line(string, &start);
    struct list lines = list_create(machine, count, LIST_PLAIN);
    for (size_t i = 0, start = 0; i < lines.count; i++)
        lines.items[i] = value_string(take_line(string, &start));
    return lines;
}

static struct value split_lines(struct call *call)
{
    return value_list(lines_of(call->machine, call->self.string));
}

struct marked_view indentation_of(struct machine *machine, struct value width)
{
    if (width.kind != VALUE_STRING)
        width = operator_apply(machine, OPERATOR_MULTIPLY, value_text(view_of(" ")), width);
    return value_to_string(machine, width);
}

static struct value indent(struct call *call)
{
    struct machine *machine = call->machine;
    struct value width =
        value_is_given(call->parameters[0]) ? call->parameters[0] : value_integer(4);
    struct marked_view indentation = indentation_of(machine, width);
    struct marked_view newline = {.text = view_of("\n")};
    struct list lines =
        lines_of(machine, value_concatenate(machine, call->self.string, newline).string);
    struct marked_bytes indented = {0};
    for (size_t i = 0; i < lines.count; i++) {
        if (i)
            machine_write(machine, &indented, newline);
        if (i ? value_is_true(lines.items[i]) || value_is_true(call->parameters[2])
              : value_is_true(call->parameters[1]))
            machine_write(machine, &indented, indentation);
        machine_write(machine, &indented, lines.items[i].string);
    }
    return value_take_bytes(machine, &indented);
}

static struct value find(struct call *call)
{
    struct text_view text = call->self.string.text, wanted = call_string(call, 0).text;
    size_t start, end;
    if (!find_separator(call->machine, text, wanted, (enum side)call->builtin->variant, &start,
                        &end))
        return value_integer(-1);
    return value_integer((int64_t)utf8_count(view_slice(text, 0, start)));
}

static struct value find_or_fail(struct call *call)
{
    struct value index = find(call);
    return index.integer < 0 ? VALUE_FAIL(call->machine, "index: the text is not in the string")
                             : index;
}

static struct value count_occurrences(struct call *call)
{
    struct text_view text = call->self.string.text, wanted = call_string(call, 0).text;
    if (wanted.size == 0)
        return value_integer((int64_t)utf8_count(text) + 1);
    int64_t count = 0;
    for (size_t found = view_find(text, 0, wanted); found < text.size; count++)
        found = view_find(text, found + wanted.size, wanted);
    return value_integer(count);
}

enum character_class {
    CLASS_DIGIT = 1,
    CLASS_LETTER = 2,
    CLASS_SPACE = 4,
};

static struct value test_characters(struct call *call)
{
    struct text_view text = call->self.string.text;
    for (size_t start = 0; start < text.size; start += utf8_at(text, start).size) {
        int32_t code = utf8_at(text, start).code;
        int found = character_is_digit(code) * CLASS_DIGIT |
                    character_is_letter(code) * CLASS_LETTER | python_is_space(code) * CLASS_SPACE;
        if (!(found & call->builtin->variant))
            return value_boolean(false);
    }
    return value_boolean(text.size > 0);
}

static struct value escape_html(struct call *call)
{
    static const char special[] = "&<>'\"";
    static const char *const entities[] = {"&amp;", "&lt;", "&gt;", "&#39;", "&#34;"};
    struct marked_view string = call->self.string;
    struct marked_bytes escaped = {0};
    for (size_t i = 0; i < string.text.size && machine_ok(call->machine); i++) {
        const char *found = memchr(special, string.text.data[i], COUNT_OF(entities));
        if (found)
            machine_write_text(call->machine, &escaped, entities[found - special]);
        else
            machine_write(call->machine, &escaped, marked_slice(string, i, i + 1));
    }
    return value_take_bytes(call->machine, &escaped);
}

static struct value format(struct call *call)
{
    return format_with_percent(call->machine, call->self.string, call->arguments.positional);
}

const struct builtin string_methods[] = {
    {"strip", strip, "chars", SIDE_BOTH},
    {"lstrip", strip, "chars", SIDE_START},
    {"rstrip", strip, "chars", SIDE_END},
    {"startswith", test_affix, "prefix", SIDE_START},
    {"endswith", test_affix, "suffix", SIDE_END},
    {"removeprefix", remove_affix, "prefix", SIDE_START},
    {"removesuffix", remove_affix, "suffix", SIDE_END},
    {"split", split, "sep maxsplit", SIDE_START},
    {"rsplit", split, "sep maxsplit", SIDE_END},
    {"splitlines", split_lines, "", 0},
    {"find", find, "sub", SIDE_START},
    {"rfind", find, "sub", SIDE_END},
    {"index", find_or_fail, "sub", SIDE_START},
    {"count", count_occurrences, "sub", 0},
    {"replace", replace, "old new count", 0},
    {"join", join, "iterable", 0},
    {"format", format_with_braces, "*", 0},
    {"lower", recase, "", CASE_LOWER},
    {"upper", recase, "", CASE_UPPER},
    {"capitalize", recase, "", CASE_CAPITALIZED},
    {"title", recase, "", CASE_TITLE_METHOD},
    {"isdigit", test_characters, "", CLASS_DIGIT},
    {"isalpha", test_characters, "", CLASS_LETTER},
    {"isalnum", test_characters, "", CLASS_DIGIT | CLASS_LETTER},
    {"isspace", test_characters, "", CLASS_SPACE},
    {0},
};

const struct builtin string_filters[] = {
    {"trim", strip, "chars", SIDE_BOTH},
    {"string", identity, "", 0},
    {"safe", identity, "", 0},
    {"replace", replace, "old new count", 0},
    {"lower", recase, "", CASE_LOWER},
    {"upper", recase, "", CASE_UPPER},
    {"capitalize", recase, "", CASE_CAPITALIZED},
    {"title", recase, "", CASE_TITLE_FILTER},
    {"indent", indent, "width first blank", 0},
    {"format", format, "*", 0},
    {"escape", escape_html, "", 0},
    {"e", escape_html, "", 0},
    {0},
};
