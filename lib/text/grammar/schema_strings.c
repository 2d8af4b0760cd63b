#include "text/grammar/schema_strings.h"

#include "base/sizes.h"
#include "base/utf8.h"
#include "text/grammar/matcher.h"
#include "text/grammar/regex.h"
#include "text/grammar/regular.h"

/* Beside a pattern, each further character is more states. */
#define MAX_PATTERNED_LENGTH 2100

#define FOURS "(0[48]|[2468][048]|[13579][26])"
#define DATE                                                                                       \
    "((?!0000)\\d{4}-((0[1-9]|1[0-2])-(0[1-9]|1\\d|2[0-8])|(0[13-9]|1[0-2])-(29|30)|"              \
    "(0[13578]|1[02])-31)|(\\d\\d" FOURS "|" FOURS "00)-02-29)"
#define HOURS "([01]\\d|2[0-3]):[0-5]\\d"
#define TIME HOURS ":[0-5]\\d(\\.\\d{1,9})?(Z|[+-]" HOURS ")"
#define COUNT "\\d{1,9}"
#define CLOCK "T(" COUNT "H(" COUNT "M(" COUNT "S)?)?|" COUNT "M(" COUNT "S)?|" COUNT "S)"
#define DAYS "(" COUNT "Y(" COUNT "M(" COUNT "D)?)?|" COUNT "M(" COUNT "D)?|" COUNT "D)"
#define LABEL "[a-zA-Z\\d]([a-zA-Z\\d-]{0,48}[a-zA-Z\\d])?"
#define OCTET "(25[0-5]|2[0-4]\\d|1\\d\\d|[1-9]?\\d)"
#define IPV4 OCTET "(\\." OCTET "){3}"
#define HEX "[\\da-fA-F]"
#define H16 HEX "{1,4}"
#define AROUND(before, after) "|(" H16 ":){" #before "}:(" H16 "(:" H16 "){0," #after "})?"
#define IPV6                                                                                       \
    "(" H16 ":){7}" H16 "|::(" H16 "(:" H16 "){0,6})?|::ffff:" IPV4 AROUND(1, 5) AROUND(2, 4)      \
        AROUND(3, 3) AROUND(4, 2) AROUND(5, 1) AROUND(6, 0) "|(" H16 ":){7}:"
#define UUID(version, variant)                                                                     \
    HEX "{8}-" HEX "{4}-" version HEX "{3}-" variant HEX "{3}-" HEX "{12}"
#define ATOM "[\\w!#$%&'*+/=?^`{|}~-]+"
#define EMAIL ATOM "(\\." ATOM ")*@([a-zA-Z\\d]+(-+[a-zA-Z\\d]+)*\\.)+[a-zA-Z]{2,}"
#define IN_URI(more) "([\\w.~!$&'()*+,;=:@" more "-]|%" HEX HEX ")"
#define QUERY "(\\?" IN_URI("/?") "*)?(#" IN_URI("/?") "*)?"
#define URI                                                                                        \
    "[a-z][a-z\\d+.-]{0,31}:(//[\\w.~-]+(:\\d{1,5})?(/" IN_URI("/") "*)?|(///|/?" IN_URI(          \
        "") ")" IN_URI("/") "*)" QUERY
#define URI_REFERENCE URI "|(/?[\\w.~-]+(/" IN_URI("/") "*)?|/)?" QUERY

/* Any other format is an annotation. */
static const struct {
    const char *name, *pattern;
} formats[] = {
    {"date", DATE},
    {"time", TIME},
    {"date-time", DATE "T" TIME},
    {"duration", "P(" DAYS "(" CLOCK ")?|" CLOCK "|" COUNT "W)"},
    {"email", EMAIL},
    {"idn-email", EMAIL},
    {"hostname", LABEL "(\\." LABEL "){0,4}"},
    {"idn-hostname", LABEL "(\\." LABEL "){0,4}"},
    {"ipv4", IPV4},
    {"ipv6", IPV6},
    {"ipvanyaddress", IPV4 "|" IPV6},
    {"uuid", UUID(HEX, HEX)},
    {"uuid1", UUID("1", "[89abAB]")},
    {"uuid4", UUID("4", "[89abAB]")},
    {"uuid5", UUID("5", "[89abAB]")},
    {"uuid7", UUID("7", "[89abAB]")},
    {"uri", URI},
    {"iri", URI},
    {"uri-reference", URI_REFERENCE},
    {"iri-reference", URI_REFERENCE},
    {"json-pointer", "(/([^/~]|~[01])*)*"},
    {"relative-json-pointer", "(0|[1-9]\\d{0,8})(#|(/([^/~]|~[01])*)*)"},
    {"regex", NULL},
    {"uri-template", NULL},
};

/* A pattern prevails where it contradicts the format, as zod's does for a time without a zone. */
static node_id add_format(struct grammar *grammar, const struct applied *applied, node_id node,
                          struct text_view name)
{
    for (size_t i = 0; i < COUNT_OF(formats); i++) {
        if (!view_is(name, formats[i].name))
            continue;
        if (!formats[i].pattern)
            applied_refuse(applied, "format", "cannot be enforced for a regex or a uri-template");
        node_id both =
            regular_intersect(grammar, node, regex_whole(grammar, view_of(formats[i].pattern)));
        bool possible = grammar_analyse(grammar) && grammar->facts[both].productive;
        return possible || !applied_find(applied, "pattern") ? both : node;
    }
    return node;
}

node_id strings_language(struct grammar *grammar, const struct applied *applied, bool with_formats)
{
    node_id any = grammar_any_text(grammar), node = any;
    for (size_t i = 0; i < applied->count; i++) {
        const json_t *pattern = json_object_get(applied->schemas[i], "pattern");
        if (pattern)
            node = regular_intersect(grammar, node, regex_within(grammar, view_of_json(pattern)));
    }
    for (size_t i = 0; with_formats && i < applied->count; i++)
        node = add_format(grammar, applied, node,
                          view_of_json(json_object_get(applied->schemas[i], "format")));
    uint32_t least = applied_least(applied, "minLength"), most = applied_most(applied, "maxLength");
    if (node != any && most != UNBOUNDED)
        most = (uint32_t)size_min(most, size_max(least, MAX_PATTERNED_LENGTH));
    node_id character = grammar_range(grammar, 0, LAST_CHARACTER);
    return regular_intersect(grammar, node, grammar_repeat(grammar, character, least, most));
}

bool strings_match(const struct grammar *grammar, node_id node, struct text_view text)
{
    struct matcher matcher;
    state_id state = matcher_start(&matcher, grammar, node, grammar->effort);
    for (size_t at = 0; state != DEAD && at < text.size; at += utf8_at(text, at).size)
        state = matcher_step(&matcher, state, (uint32_t)utf8_at(text, at).code);
    bool accepts = matcher_accepts(&matcher, state);
    matcher_release(&matcher);
    return accepts;
}
