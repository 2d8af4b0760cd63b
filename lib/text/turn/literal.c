#include "text/turn/literal.h"

#include "base/json.h"
#include "base/sizes.h"
#include "base/text.h"
#include "base/utf8.h"
#include "text/turn/syntax.h"

#define MAX_DEPTH 128
#define LONGEST_ESCAPE 11 /* after the backslash: a pair of surrogates */

void cursor_run_out(const struct cursor *cursor, const struct bytes *json, struct text_view string)
{
    struct frontier *frontier = cursor->frontier;
    if (!frontier || frontier->reached)
        return;
    frontier->reached = true;
    struct bytes *certain = frontier->certain;
    bytes_append(certain, view_of_bytes(frontier->json).data, frontier->json->size);
    if (json != frontier->json)
        return;
    /* The last character may lack bytes. */
    while (string.size && (string.data[string.size - 1] & 0xc0) == 0x80)
        string.size--;
    string.size -= string.size && (string.data[string.size - 1] & 0x80);
    literal_write_string(certain, string);
    certain->size -= !certain->failed;
}

static bool is_at_end(const struct cursor *cursor, size_t at)
{
    if (at == cursor->text.size)
        cursor_run_out(cursor, NULL, view_of(""));
    return at == cursor->text.size;
}

bool cursor_accept(struct cursor *cursor, const char *wanted)
{
    struct text_view text = cursor->text;
    size_t at = cursor->at;
    for (bool gap = true; *wanted; gap = is_blank(*wanted++)) {
        if (is_blank(*wanted))
            continue;
        at = gap ? skip_blanks(text, at) : at;
        if (is_at_end(cursor, at) || text.data[at++] != *wanted)
            return false;
    }
    cursor->at = at;
    return true;
}

static bool is_among(char character, const char *characters)
{
    return character && strchr(characters, character);
}

static struct text_view take_word(struct cursor *cursor, const char *symbols)
{
    size_t start = cursor->at = skip_blanks(cursor->text, cursor->at);
    for (; !is_at_end(cursor, cursor->at); cursor->at++) {
        char character = cursor->text.data[cursor->at];
        if (!ascii_is_letter(character) && !ascii_is_digit(character) &&
            (unsigned char)character < 0x80 && !is_among(character, symbols))
            break;
    }
    return view_slice(cursor->text, start, cursor->at);
}

struct text_view cursor_name(struct cursor *cursor)
{
    return take_word(cursor, "_-.:/$@");
}

void literal_write_string(struct bytes *json, struct text_view text)
{
    json_write(json, json_from_bytes(text.size ? text.data : "", text.size), JSON_ENCODE_ANY);
}

/* Negative unless there are so many digits at `at`. */
static int32_t hexadecimal(struct text_view text, size_t at, size_t count)
{
    static const char digits[] = "0123456789abcdef";
    int32_t value = 0;
    for (size_t end = at + count; at < end; at++) {
        if (at >= text.size || !is_among(ascii_lower(text.data[at]), digits))
            return -1;
        value = value * 16 + (int32_t)(strchr(digits, ascii_lower(text.data[at])) - digits);
    }
    return value;
}

/* After a backslash, which stays if it starts no escape, as in a regular expression. */
static void read_escape(struct cursor *cursor, struct bytes *out)
{
    static const char letters[] = "bfnrt\"'\\/", meanings[] = "\b\f\n\r\t\"'\\/";
    struct text_view text = cursor->text;
    char letter = text.data[cursor->at];
    size_t digits = letter == 'u' ? 4 : 2;
    int32_t code = is_among(letter, "ux") ? hexadecimal(text, cursor->at + 1, digits) : -1;
    if (code < 0) {
        bool known = is_among(letter, letters);
        bytes_append(out, known ? meanings + (strchr(letters, letter) - letters) : "\\", 1);
        cursor->at += known;
        return;
    }
    cursor->at += 1 + digits;
    int32_t low = view_starts_with(view_slice(text, cursor->at, text.size), view_of("\\u"))
                      ? hexadecimal(text, cursor->at + 2, 4)
                      : 0;
    if (code >> 10 == 0xd800 >> 10 && low >> 10 == 0xdc00 >> 10) {
        code = 0x10000 + ((code & 0x3ff) << 10) + (low & 0x3ff);
        cursor->at += 6;
    }
    utf8_append(out, code >> 11 == 0xd800 >> 11 ? 0xfffd : code);
}

/* Some templates leave quotes within a string as they are, and so do their models. */
static bool ends_value(struct text_view text, size_t at)
{
    at = skip_blanks(text, at);
    return at == text.size || is_among(text.data[at], ",:)]}<");
}

static bool read_quoted(struct cursor *cursor, struct bytes *json)
{
    struct text_view text = cursor->text;
    char quote = text.data[cursor->at - 1];
    struct bytes value = {0};
    bool closed = false;
    while (!closed && cursor->at < text.size) {
        char character = text.data[cursor->at++];
        if (character == quote ? skip_blanks(text, cursor->at) == text.size
                               : character == '\\' && text.size - cursor->at < LONGEST_ESCAPE)
            cursor_run_out(cursor, json, view_of_bytes(&value));
        closed = character == quote && ends_value(text, cursor->at);
        if (character == '\\' && cursor->at < text.size)
            read_escape(cursor, &value);
        else if (!closed)
            bytes_append(&value, &character, 1);
    }
    if (!closed)
        cursor_run_out(cursor, json, view_of_bytes(&value));
    literal_write_string(json, view_of_bytes(&value));
    json->failed |= value.failed;
    bytes_free(&value);
    return closed;
}

static bool read_verbatim(struct cursor *cursor, struct bytes *json)
{
    size_t end = view_find(cursor->text, cursor->at, view_of(cursor->quote));
    size_t certain = size_max(cursor->at, size_less(end, strlen(cursor->quote)));
    if (end == cursor->text.size)
        cursor_run_out(cursor, json, view_slice(cursor->text, cursor->at, certain));
    literal_write_string(json, view_slice(cursor->text, cursor->at, end));
    cursor->at = end;
    return cursor_accept(cursor, cursor->quote);
}

static bool read_word(struct cursor *cursor, struct bytes *json)
{
    static const char *const words[][2] = {{"True", "true"}, {"False", "false"}, {"None", "null"}};
    struct text_view word = take_word(cursor, "+-.");
    for (size_t i = 0; i < COUNT_OF(words); i++)
        if (view_is(word, words[i][0]))
            word = view_of(words[i][1]);
    json_t *value =
        json_loadb(word.data, word.size, JSON_DECODE_ANY | JSON_DECODE_INT_AS_REAL, NULL);
    bool valid = value;
    json_decref(value);
    bytes_append(json, word.data, word.size);
    return valid;
}

bool literal_read_key(struct cursor *cursor, struct bytes *json)
{
    bool read;
    if (cursor->quote && cursor_accept(cursor, cursor->quote)) {
        read = read_verbatim(cursor, json);
    } else if (cursor_accept(cursor, "\"") || cursor_accept(cursor, "'")) {
        read = read_quoted(cursor, json);
    } else {
        struct text_view key = without_last_blanks(take_word(cursor, "_-./$@ "));
        literal_write_string(json, key);
        read = key.size;
    }
    bytes_append_text(json, ":");
    return read && cursor_accept(cursor, ":");
}

static bool read_value(struct cursor *cursor, struct bytes *json, size_t depth)
{
    if (cursor->quote && cursor_accept(cursor, cursor->quote))
        return read_verbatim(cursor, json);
    if (cursor_accept(cursor, "\"") || cursor_accept(cursor, "'"))
        return read_quoted(cursor, json);
    bool is_object = cursor_accept(cursor, "{");
    if (!is_object && !cursor_accept(cursor, "["))
        return read_word(cursor, json);
    const char *end = is_object ? "}" : "]";
    bytes_append_text(json, is_object ? "{" : "[");
    for (bool first = true, more = true; !cursor_accept(cursor, end); first = false) {
        bytes_append_text(json, first ? "" : ",");
        if (!more || depth == MAX_DEPTH || (is_object && !literal_read_key(cursor, json)) ||
            !read_value(cursor, json, depth + 1))
            return false;
        more = cursor_accept(cursor, ",");
    }
    bytes_append_text(json, end);
    return true;
}

bool literal_read(struct cursor *cursor, struct bytes *json)
{
    return read_value(cursor, json, 0);
}
