#include "io/voice/clauses.h"

#include "base/abbreviations.h"
#include "base/sizes.h"
#include "base/utf8.h"

#include <string.h>
#include <utf8proc.h>

#define ELLIPSIS 0x2026
#define LONGEST_CHARACTER 4

struct cursor {
    const char *at, *end;
};

/* A byte that is not UTF-8 reads as a space, and the end or a CR alone as a line's end. */
static int32_t take(struct cursor *cursor)
{
    int32_t code;
    if (cursor->at == cursor->end)
        return '\n';
    utf8proc_ssize_t size =
        utf8proc_iterate((const utf8proc_uint8_t *)cursor->at, cursor->end - cursor->at, &code);
    cursor->at += size > 0 ? size : 1;
    if (size > 0 && code == '\r' && cursor->at < cursor->end && *cursor->at != '\n')
        return '\n';
    return size > 0 ? code : ' ';
}

static int32_t peek(struct cursor cursor)
{
    return take(&cursor);
}

static bool is_space(int32_t code)
{
    utf8proc_category_t category = utf8proc_category(code);
    return category >= UTF8PROC_CATEGORY_ZS && category <= UTF8PROC_CATEGORY_CC;
}

static bool is_lower_case(int32_t code)
{
    return utf8proc_category(code) == UTF8PROC_CATEGORY_LL;
}

static bool may_close(int32_t code)
{
    utf8proc_category_t category = utf8proc_category(code);
    return code == '"' || code == '\'' ||
           (category >= UTF8PROC_CATEGORY_PE && category <= UTF8PROC_CATEGORY_PF);
}

/* Returns the number of line ends among them. */
static size_t skip_spaces(struct cursor *cursor)
{
    size_t lines = 0;
    while (cursor->at < cursor->end && is_space(peek(*cursor)))
        lines += take(cursor) == '\n';
    return lines;
}

static const struct mark {
    int32_t code;
    char plain;
    bool needs_space; /* after it, so that 3.14 and 10:30 stay whole */
} marks[] = {
    {'.', '.', true},       {'?', '?', true},     {'!', '!', true},
    {',', ',', true},       {';', ';', true},     {':', ':', true},
    {ELLIPSIS, '.', false}, {0x2013, ';', true},  {0x2014, ';', true}, /* dashes */
    {0x037e, '?', true},                                               /* Greek */
    {0x060c, ',', false},   {0x061b, ';', false}, {0x061f, '?', false},
    {0x06d4, '.', false}, /* Arabic */
    {0x0964, '.', false}, /* Devanagari */
    {0x3001, ',', false},   {0x3002, '.', false}, {0xff01, '!', false},
    {0xff0c, ',', false},   {0xff1a, ':', false}, {0xff1b, ';', false},
    {0xff1f, '?', false}, /* Chinese and Japanese */
};

static const struct mark *find_mark(int32_t code)
{
    for (size_t i = 0; i < COUNT_OF(marks); i++) {
        if (marks[i].code == code)
            return &marks[i];
    }
    return NULL;
}

/* If the marks at the cursor end a clause, moves past them and returns the one to keep. */
static char take_marks(struct cursor *cursor, const char *word)
{
    const struct mark *mark = find_mark(peek(*cursor));
    if (!mark)
        return 0;
    struct cursor after = *cursor;
    bool trails_off = take(&after) == ELLIPSIS || peek(after) == '.';
    bool alone = after.at < after.end && is_space(peek(after));
    while (find_mark(peek(after)) || may_close(peek(after)))
        take(&after);
    if (mark->needs_space && !is_space(peek(after)))
        return 0;
    struct cursor next = after;
    bool paragraph = skip_spaces(&next) > 1;
    bool goes_on = !paragraph && is_lower_case(peek(next));
    if (mark->code == '.' && !trails_off && alone && !paragraph && next.at < next.end &&
        (goes_on || is_abbreviation((struct text_view){word, (size_t)(cursor->at - word)},
                                    (struct text_view){next.at, (size_t)(next.end - next.at)})))
        return 0;
    *cursor = after;
    return (char)(mark->plain == '.' && goes_on ? ',' : mark->plain);
}

/* The end of [[ phonemes ]] at the cursor, or NULL. Brackets without IPA, as in a script, are
 * text. */
static const char *end_of_phonemes(struct cursor cursor)
{
    size_t left = (size_t)(cursor.end - cursor.at);
    if (left < 2 || memcmp(cursor.at, "[[", 2) != 0)
        return NULL;
    const char *close = memmem(cursor.at, left < MAX_CLAUSE_SIZE ? left : MAX_CLAUSE_SIZE, "]]", 2);
    while (close && cursor.at < close) {
        int32_t code = take(&cursor);
        if ((code >= 0x250 && code <= 0x2ff) || code == 0xe6 || code == 0xf0 || code == 0x14b)
            return close + 2;
    }
    return NULL;
}

/* Reads up to a mark, a line's end, phonemes, or the last space within the limit. */
static void take_words(struct cursor *cursor, struct clause *clause)
{
    const char *word = cursor->at;
    while (cursor->at < cursor->end && !end_of_phonemes(*cursor)) {
        if (cursor->at - clause->text >= MAX_CLAUSE_SIZE - LONGEST_CHARACTER) {
            cursor->at = word > clause->text ? word : cursor->at;
            break;
        }
        clause->size = (size_t)(cursor->at - clause->text);
        if ((clause->mark = take_marks(cursor, word)))
            return;
        struct cursor next = *cursor;
        /* A line that goes on in lower case was only wrapped. */
        if (peek(next) == '\n' && (skip_spaces(&next) > 1 || !is_lower_case(peek(next))))
            break;
        int32_t code = take(cursor);
        word = is_space(code) || code == '(' || code == '"' ? cursor->at : word;
    }
    clause->size = (size_t)(cursor->at - clause->text);
}

struct clause clause_first(const char *text, size_t size)
{
    struct cursor cursor = {text, text + size};
    skip_spaces(&cursor);
    struct clause clause = {.text = cursor.at};
    const char *end = end_of_phonemes(cursor);
    if (end) {
        struct cursor inside = {cursor.at + 2, end - 2};
        skip_spaces(&inside);
        while (inside.end > inside.at && inside.end[-1] == ' ')
            inside.end--;
        clause = (struct clause){inside.at, (size_t)(inside.end - inside.at), .is_phonemes = true};
        cursor.at = end;
        clause.mark = take_marks(&cursor, end);
    } else {
        take_words(&cursor, &clause);
    }
    clause.marked_size = (size_t)(cursor.at - clause.text);
    size_t lines = skip_spaces(&cursor);
    clause.ends_line = lines > 0;
    clause.ends_sentence = (clause.mark && strchr(".?!", clause.mark)) || lines > 1 ||
                           (lines && !is_lower_case(peek(cursor)));
    clause.used = (size_t)(cursor.at - text);
    return clause;
}

void clause_append(struct bytes *line, struct text_view text)
{
    bytes_append_text(line, "");
    for (struct cursor cursor = {text.data, text.data + text.size}; cursor.at < cursor.end;) {
        int32_t code = take(&cursor);
        utf8_append(line, is_space(code) ? ' ' : code);
    }
}
