#include "cli/serve/routes/markup.h"

#include "base/sizes.h"
#include "base/text.h"

#define VERBATIM "script style code pre textarea kbd samp svg math"
#define VOID "area base br col embed hr img input link meta source track wbr"

static bool starts_tag(struct text_view html, size_t at)
{
    return html.data[at] == '<' && at + 1 < html.size &&
           (ascii_is_letter(html.data[at + 1]) || strchr("/!?", html.data[at + 1]));
}

static size_t tag_end(struct text_view html, size_t at)
{
    if (view_starts_with(view_slice(html, at, html.size), view_of("<!--")))
        return size_min(view_find(html, at, view_of("-->")) + strlen("-->"), html.size);
    for (; at < html.size && html.data[at] != '>'; at++) {
        if (html.data[at] == '=' && at + 1 < html.size && strchr("\"'", html.data[at + 1]))
            at = view_find(html, at + 2, view_slice(html, at + 1, at + 2));
    }
    return size_min(at + 1, html.size);
}

static struct text_view name_at(struct text_view html, size_t at)
{
    size_t end = at;
    while (end < html.size && (ascii_is_letter(html.data[end]) || ascii_is_digit(html.data[end])))
        end++;
    return view_slice(html, at, end);
}

static bool hides_its_text(struct text_view tag)
{
    struct text_view name = name_at(tag, 1);
    if (!name.size || text_find_word(VOID, name.data, name.size) >= 0 ||
        view_ends_with(tag, view_of("/>")))
        return false;
    return text_find_word(VERBATIM, name.data, name.size) >= 0 ||
           view_contains(tag, view_of("translate=\"no\"")) ||
           view_contains(tag, view_of("translate='no'")) ||
           view_contains(tag, view_of("notranslate"));
}

/* Where the tag that closes the element begins. */
static size_t element_end(struct text_view html, size_t at, struct text_view name)
{
    bool nests = text_find_word("script style textarea", name.data, name.size) < 0;
    for (size_t depth = 1; (at = view_find(html, at, view_of("<"))) + 1 < html.size; at++) {
        bool closes = html.data[at + 1] == '/';
        struct text_view own = name_at(html, at + 1 + closes);
        if (own.size != name.size || ascii_strncasecmp(own.data, name.data, name.size) != 0)
            continue;
        depth = closes ? depth - 1 : depth + nests;
        if (!depth)
            return at;
    }
    return html.size;
}

struct text_view markup_next_text(struct text_view html, size_t *at)
{
    while (*at < html.size && starts_tag(html, *at)) {
        struct text_view tag = view_slice(html, *at, tag_end(html, *at));
        *at += tag.size;
        if (hides_its_text(tag))
            *at = element_end(html, *at, name_at(tag, 1));
    }
    size_t start = *at;
    while (*at < html.size && !starts_tag(html, *at))
        ++*at;
    return view_slice(html, start, *at);
}
