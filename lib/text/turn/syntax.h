/* How each family of models writes its reasoning and its tool calls. */
#pragma once

#include "base/view.h"

#define MAX_CALLS 256 /* in one message */

/* Calls are TRIGGER OPEN call (BETWEEN call)... CLOSE, and one call is
 * BEFORE_NAME name AFTER_NAME arguments AFTER_CALL. A reader takes any white space for theirs. */
enum call_mark {
    CALL_TRIGGER,
    CALL_OPEN,
    CALL_BEFORE_NAME,
    CALL_AFTER_NAME,
    CALL_AFTER_CALL,
    CALL_BETWEEN,
    CALL_CLOSE,
    CALL_MARK_COUNT,
};

/* In each form, the arguments may also be one JSON object. */
enum call_form {
    FORM_OBJECT,   /* the whole call is a JSON object, whose members may come in any order */
    FORM_JSON,     /* {"key": value} */
    FORM_KEYWORDS, /* key=value, as in Python */
    FORM_TAGS,     /* before_key key after_key value after_value, where strings have no quotes */
};

struct call_syntax {
    enum call_form form;
    const char *marks[CALL_MARK_COUNT]; /* NULL is nothing */
    const char *other_trigger;
    const char *header_end; /* whatever follows the name is passed over, up to this */
    const char *quote;      /* around strings that have no escapes */
    const char *before_key, *after_key, *after_value; /* without the second, only JSON is usual */
    const char *after_string_key; /* where the syntax itself tells strings from JSON */
    bool bare;                    /* a reply that starts with { may be calls too */
    bool single;                  /* a reply has one call at most */
    bool tools_in_system;         /* the template wants the tools as a text in the system message */
};

struct reasoning_syntax {
    const char *open, *close;
    /* Only in harmony, where a reply is several messages, each after a header. */
    const char *header_end, *next_header, *channel, *answer_header;
};

/* For a template that knows no tools, or none in a syntax that is known here. */
extern const struct call_syntax default_call_syntax;

/* How a call without a trigger may go up to its name; the list ends with NULL. */
extern const char *const bare_call_starts[];

/* By the source of a template. */
const struct call_syntax *call_syntax_of(struct text_view source);
const struct reasoning_syntax *reasoning_syntax_of(struct text_view source);

static inline const char *call_mark(const struct call_syntax *syntax, enum call_mark mark)
{
    return syntax->marks[mark] ? syntax->marks[mark] : "";
}

/* What comes before the first of calls without a trigger. */
static inline const char *bare_opening(const struct call_syntax *syntax)
{
    return *call_mark(syntax, CALL_OPEN) == '[' ? "[" : "";
}

static inline bool is_blank(char character)
{
    return character == ' ' || character == '\n' || character == '\t' || character == '\r';
}

static inline size_t skip_blanks(struct text_view text, size_t at)
{
    while (at < text.size && is_blank(text.data[at]))
        at++;
    return at;
}

static inline struct text_view without_last_blanks(struct text_view text)
{
    while (text.size && is_blank(text.data[text.size - 1]))
        text.size--;
    return text;
}

/* Of a value. */
static inline struct text_view closing_tag(const struct call_syntax *syntax)
{
    struct text_view tag = without_last_blanks(view_of(syntax->after_value));
    return view_slice(tag, skip_blanks(tag, 0), tag.size);
}
