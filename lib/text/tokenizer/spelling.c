#include "text/tokenizer/spelling.h"

#include "base/sizes.h"
#include "base/utf8.h"

#define SPACE_MARK_CODE 0x2581

bool spelling_ends_turn(struct text_view spelling)
{
    static const char *const spellings[] = {
        "<|im_end|>",
        "<|eot_id|>",
        "<|eom_id|>",
        "<|end|>",
        "<|endoftext|>",
        "<|eot|>",
        "<end_of_turn>",
        "<turn|>",
        "<|end_of_text|>",
        "<|eom|>",
        "<|call|>",
        "<|return|>",
        "<|tool_response>",
        "<|observation|>",
        "<|END_OF_TURN_TOKEN|>",
        "<｜end▁of▁sentence｜>",
    };
    if (!view_starts_with(spelling, view_of("<")))
        return false;
    for (size_t i = 0; i < COUNT_OF(spellings); i++)
        if (view_is(spelling, spellings[i]))
            return true;
    return false;
}

static bool is_enclosed(struct text_view spelling, const char *opening, const char *closing)
{
    return view_starts_with(spelling, view_of(opening)) &&
           view_ends_with(spelling, view_of(closing));
}

bool spelling_marks_turn(struct text_view spelling)
{
    return is_enclosed(spelling, "<|", "|>") || is_enclosed(spelling, "<｜", "｜>") ||
           view_is(spelling, "<start_of_turn>") || spelling_ends_turn(spelling);
}

/* Gemma has added tokens for these, and learnt them as the text of web pages. */
static bool is_html(struct text_view spelling)
{
    static const char *const elements[] = {
        "a",   "b",     "blockquote", "body",  "caption", "code", "div",  "em",    "footer",
        "h1",  "h2",    "h3",         "h4",    "h5",      "h6",   "html", "i",     "iframe",
        "img", "li",    "s",          "span",  "strong",  "sub",  "sup",  "table", "tbody",
        "td",  "tfoot", "th",         "thead", "tr",      "u",    "ul",
    };
    if (!is_enclosed(spelling, "<", ">"))
        return false;
    struct text_view name =
        view_slice(spelling, spelling.data[1] == '/' ? 2 : 1, spelling.size - 1);
    for (size_t i = 0; i < COUNT_OF(elements); i++)
        if (view_is(name, elements[i]))
            return true;
    return false;
}

bool spelling_is_tag(struct text_view spelling)
{
    int32_t first = 0, last = 0;
    bool named = false;
    for (size_t at = 0; at < spelling.size; at += utf8_at(spelling, at).size) {
        int32_t code = utf8_at(spelling, at).code;
        if (character_is_space(code) || code == SPACE_MARK_CODE)
            continue;
        first = first ? first : code;
        last = code;
        named |= character_is_letter(code);
    }
    return named && !character_is_word(first) && (first == '<' || !character_is_word(last)) &&
           !is_html(spelling);
}
