#include "text/jinja/lexer.h"

#include "base/sizes.h"
#include "base/text.h"
#include "base/utf8.h"
#include "text/jinja/python_text.h"

#include <stdlib.h>

struct lexer {
    struct compilation *compilation;
    struct text_view source; /* terminated */
    size_t position;
    size_t counted; /* the newlines before this are in `line` */
    unsigned line;
};

void *compilation_check(struct compilation *compilation, void *memory)
{
    if (!memory)
        LATCH_MEMORY(&compilation->latch, compilation->origin);
    return memory;
}

static unsigned current_line(struct lexer *lexer)
{
    for (; lexer->counted < lexer->position; lexer->counted++)
        lexer->line += lexer->source.data[lexer->counted] == '\n';
    return lexer->line;
}

static struct text_view rest(const struct lexer *lexer)
{
    return view_slice(lexer->source, lexer->position, lexer->source.size);
}

static bool skip(struct lexer *lexer, const char *text)
{
    bool found = view_starts_with(rest(lexer), view_of(text));
    lexer->position += found ? strlen(text) : 0;
    return found;
}

static void skip_spaces(struct lexer *lexer)
{
    lexer->position += python_strip_start(rest(lexer), view_of(NULL));
}

static void add(struct lexer *lexer, enum lexeme_kind kind, struct text_view text)
{
    struct compilation *compilation = lexer->compilation;
    if (array_reserve(&compilation->lexemes, &compilation->capacity, compilation->count + 1,
                      sizeof *compilation->lexemes))
        compilation->lexemes[compilation->count++] =
            (struct lexeme){kind, current_line(lexer), text};
    else
        compilation_check(compilation, NULL);
}

static void add_until(struct lexer *lexer, enum lexeme_kind kind, size_t end)
{
    add(lexer, kind, view_slice(lexer->source, lexer->position, end));
    lexer->position = end;
}

static struct text_view keep(struct compilation *compilation, struct bytes *bytes)
{
    char *copy =
        bytes->failed ? NULL : arena_copy_text(compilation->arena, bytes->data, bytes->size);
    struct text_view kept =
        compilation_check(compilation, copy) ? (struct text_view){copy, bytes->size} : view_of("");
    bytes_free(bytes);
    return kept;
}

static void lex_code_escape(struct lexer *lexer, const char *digits, size_t most, bool exact,
                            struct bytes *out)
{
    char number[9] = "";
    size_t size = 0;
    while (size < most && rest(lexer).data[0] && strchr(digits, rest(lexer).data[0]))
        number[size++] = lexer->source.data[lexer->position++];
    unsigned long code = strtoul(number, NULL, exact ? 16 : 8);
    if ((exact && size < most) || code > 0x10ffff)
        compilation_fail(lexer->compilation, current_line(lexer), "a string has a bad escape");
    else
        utf8_append(out, (int32_t)code);
}

/* After the backslash. */
static void lex_escape(struct lexer *lexer, struct bytes *out)
{
    static const char letters[] = "abfnrtv\\'\"", meanings[] = "\a\b\f\n\r\t\v\\'\"";
    char letter = rest(lexer).data[0];
    const char *simple = letter ? strchr(letters, letter) : NULL;
    if (simple) {
        lexer->position++;
        bytes_append(out, &meanings[simple - letters], 1);
    } else if (skip(lexer, "x") || skip(lexer, "u") || skip(lexer, "U")) {
        size_t size = letter == 'x' ? 2 : letter == 'u' ? 4 : 8;
        lex_code_escape(lexer, "0123456789abcdefABCDEF", size, true, out);
    } else if (letter >= '0' && letter <= '7') {
        lex_code_escape(lexer, "01234567", 3, false, out);
    } else if (!skip(lexer, "\n")) {
        bytes_append_text(out, "\\");
    }
}

static void lex_string(struct lexer *lexer)
{
    unsigned line = current_line(lexer);
    const char quote[] = {lexer->source.data[lexer->position++], '\0'};
    struct bytes text = {0};
    while (!skip(lexer, quote)) {
        if (rest(lexer).size == 0) {
            compilation_fail(lexer->compilation, line, "a string is never closed");
            break;
        }
        if (skip(lexer, "\\"))
            lex_escape(lexer, &text);
        else
            bytes_append(&text, &lexer->source.data[lexer->position++], 1);
    }
    add(lexer, LEXEME_STRING, keep(lexer->compilation, &text));
}

static size_t end_of_digits(const char *source, size_t position)
{
    while (ascii_is_digit(source[position]) || source[position] == '_')
        position++;
    return position;
}

static size_t end_of_number(const char *source, size_t start)
{
    size_t end = end_of_digits(source, start);
    if (source[start - 1] == '.') /* items.0.1 */
        return end;
    if (source[end] == '.' && ascii_is_digit(source[end + 1]))
        end = end_of_digits(source, end + 1);
    if (ascii_lower(source[end]) != 'e')
        return end;
    size_t exponent = end + 1 + (source[end + 1] == '-' || source[end + 1] == '+');
    return ascii_is_digit(source[exponent]) ? end_of_digits(source, exponent) : end;
}

static void lex_symbol(struct lexer *lexer, int *open_braces)
{
    static const char *const symbols[] = {"//", "**", "==", "!=", "<=", ">=", "+", "-", "*",
                                          "/",  "%",  "~",  "<",  ">",  "=",  "(", ")", "[",
                                          "]",  "{",  "}",  ".",  ",",  ":",  "|"};
    struct text_view text = rest(lexer);
    *open_braces += (text.data[0] == '{') - (text.data[0] == '}');
    for (size_t i = 0; i < COUNT_OF(symbols); i++) {
        if (view_starts_with(text, view_of(symbols[i]))) {
            add_until(lexer, LEXEME_SYMBOL, lexer->position + strlen(symbols[i]));
            return;
        }
    }
    compilation_fail(lexer->compilation, current_line(lexer), "unexpected character \"%.*s\"",
                     (int)utf8_at(text, 0).size, text.data);
}

/* Skips the end of a tag, given by its first character, and the white space that goes with it. */
static bool skip_closing(struct lexer *lexer, char mark)
{
    if (skip(lexer, (char[]){'-', mark, '}', '\0'})) {
        skip_spaces(lexer);
        return true;
    }
    if (mark != '}' && skip(lexer, (char[]){'+', mark, '}', '\0'}))
        return true;
    if (!skip(lexer, (char[]){mark, '}', '\0'}))
        return false;
    if (mark != '}')
        skip(lexer, "\n"); /* trim_blocks */
    return true;
}

static void lex_inside_tag(struct lexer *lexer, char closing_mark)
{
    const char *source = lexer->source.data;
    unsigned line = current_line(lexer);
    for (int open_braces = 0; compilation_ok(lexer->compilation);) {
        skip_spaces(lexer);
        size_t end = lexer->position;
        if (open_braces == 0 && skip_closing(lexer, closing_mark)) {
            add(lexer, LEXEME_CLOSE, view_of(closing_mark == '}' ? "}}" : "%}"));
            return;
        }
        if (end == lexer->source.size) {
            compilation_fail(lexer->compilation, line, "a tag is never closed");
        } else if (source[end] == '"' || source[end] == '\'') {
            lex_string(lexer);
        } else if (ascii_is_digit(source[end])) {
            add_until(lexer, LEXEME_NUMBER, end_of_number(source, end));
        } else if (is_name_character(source[end])) {
            while (is_name_character(source[end]))
                end++;
            add_until(lexer, LEXEME_NAME, end);
        } else {
            lex_symbol(lexer, &open_braces);
        }
    }
}

static void skip_comment(struct lexer *lexer)
{
    unsigned line = current_line(lexer);
    for (; rest(lexer).size; lexer->position++)
        if (skip_closing(lexer, '#'))
            return;
    compilation_fail(lexer->compilation, line, "a comment is never closed");
}

static size_t find_tag(struct text_view source, size_t from)
{
    for (;; from++) {
        from = view_find(source, from, view_of("{"));
        if (from >= source.size)
            return source.size;
        char mark = source.data[from + 1];
        if (mark == '{' || mark == '%' || mark == '#')
            return from;
    }
}

/* Adds the text before the tag at `tag`, less the white space that the tag takes. */
static void add_text(struct lexer *lexer, size_t tag)
{
    const char *source = lexer->source.data;
    struct text_view text = view_slice(lexer->source, lexer->position, tag);
    size_t stripped = python_strip_end(text, view_of(NULL));
    if (tag < lexer->source.size && source[tag + 2] == '-') {
        text.size = stripped;
    } else if (tag < lexer->source.size && source[tag + 1] != '{' && source[tag + 2] != '+') {
        size_t line_start = tag; /* lstrip_blocks */
        while (line_start > lexer->position + stripped && source[line_start - 1] != '\n')
            line_start--;
        if (line_start == 0 || source[line_start - 1] == '\n')
            text.size = line_start - lexer->position;
    }
    if (text.size)
        add(lexer, LEXEME_TEXT, text);
    lexer->position = tag;
}

/* Returns the tag's second character. */
static char skip_opening(struct lexer *lexer)
{
    const char *tag = rest(lexer).data;
    lexer->position += tag[2] == '-' || tag[2] == '+' ? 3 : 2;
    return tag[1];
}

/* Skips the whole tag {% word %} if it is next. */
static bool skip_word_tag(struct lexer *lexer, const char *word)
{
    struct lexer ahead = *lexer;
    if (skip_opening(&ahead) != '%')
        return false;
    skip_spaces(&ahead);
    if (!skip(&ahead, word))
        return false;
    skip_spaces(&ahead);
    bool keeps_newline = strcmp(word, "raw") == 0 && skip(&ahead, "%}");
    if (!keeps_newline && !skip_closing(&ahead, '%'))
        return false;
    *lexer = ahead;
    return true;
}

static void lex_raw(struct lexer *lexer)
{
    for (size_t tag = find_tag(lexer->source, lexer->position); tag < lexer->source.size;
         tag = find_tag(lexer->source, tag + 1)) {
        struct lexer ahead = *lexer;
        ahead.position = tag;
        if (skip_word_tag(&ahead, "endraw")) {
            add_text(lexer, tag);
            lexer->position = ahead.position;
            return;
        }
    }
    compilation_fail(lexer->compilation, current_line(lexer), "\"raw\" is never closed");
}

static void lex_tag(struct lexer *lexer)
{
    if (skip_word_tag(lexer, "raw")) {
        lex_raw(lexer);
        return;
    }
    char mark = skip_opening(lexer);
    if (mark == '#') {
        skip_comment(lexer);
        return;
    }
    add(lexer, mark == '{' ? LEXEME_OPEN_OUTPUT : LEXEME_OPEN_STATEMENT,
        view_of(mark == '{' ? "{{" : "{%"));
    lex_inside_tag(lexer, mark == '{' ? '}' : '%');
}

/* As in Jinja, every line ends in LF and the last one in nothing. */
static struct text_view normalize_source(struct compilation *compilation, struct text_view source)
{
    struct bytes normal = {0};
    for (size_t i = text_bom_size(source.data, source.size); i < source.size; i++)
        if (source.data[i] != '\n' || i == 0 || source.data[i - 1] != '\r')
            bytes_append(&normal, source.data[i] == '\r' ? "\n" : &source.data[i], 1);
    normal.size -= view_ends_with(view_of_bytes(&normal), view_of("\n"));
    return keep(compilation, &normal);
}

void lex_template(struct compilation *compilation, struct text_view source)
{
    struct lexer lexer = {compilation, normalize_source(compilation, source), .line = 1};
    while (rest(&lexer).size && compilation_ok(compilation)) {
        add_text(&lexer, find_tag(lexer.source, lexer.position));
        if (rest(&lexer).size)
            lex_tag(&lexer);
    }
    add(&lexer, LEXEME_END, view_of("the end of the template"));
}
