/* Chats with tools, and their replies. */
#include "tests/fuzz/targets.h"

#include "text/turn/call_grammar.h"
#include "text/turn/conversation.h"
#include "text/turn/turn.h"

#include <stdlib.h>

static void require(bool truth)
{
    if (!truth)
        abort();
}

/* What a stream has told of its calls stays, and in the end it has told of all. */
static void add_by_bytes(struct reply *reply, struct text_view text)
{
    const struct begun_calls *begun = &reply->begun;
    struct bytes told = {0};
    for (size_t i = 0; i <= text.size; i++) {
        size_t count = begun->count;
        reply_add(reply, view_slice(text, i, i + (i < text.size)), i == text.size);
        require(!count || view_starts_with(view_of(begun->items[count - 1]->arguments),
                                           view_of_bytes(&told)));
        told.size = 0;
        bytes_append_text(&told, begun->count ? begun->items[begun->count - 1]->arguments : "");
    }
    size_t whole = 0;
    for (size_t i = 0; i < begun->count; i++)
        require(begun->items[i]->unfinished ||
                (whole < reply->calls.count && view_is(view_of(begun->items[i]->arguments),
                                                       reply->calls.items[whole++]->arguments)));
    require(whole == reply->calls.count);
    bytes_free(&told);
}

/* What a template would have to say of its syntax, a zero byte, and a reply. */
bool fuzz_reply(const uint8_t *data, size_t size)
{
    struct text_view input = {(const char *)data, size};
    size_t start = view_find(input, 0, (struct text_view){"", 1});
    struct text_view clue = view_slice(input, 0, start);
    struct reply_rules rules = {
        .calls = call_syntax_of(clue),
        .reasoning = reasoning_syntax_of(clue),
        .tools = json_pack("{s:{s:{s:{s:[ss]}, s:{s:s}}}}", "f", "properties", "s", "type",
                           "string", "null", "n", "$ref", "#/properties/n"),
    };
    rules.exact = view_contains(clue, view_of("!"));
    rules.lazy = view_contains(clue, view_of("!?"));
    rules.start = rules.reasoning->header_end ? PLACE_HEADER : PLACE_START;
    struct reply whole = reply_start(&rules), cut = reply_start(&rules);
    struct text_view text = view_slice(input, start + (start < size), size);
    reply_add(&whole, text, true);
    add_by_bytes(&cut, text);
    require(view_equal(view_of_bytes(&whole.reasoning), view_of_bytes(&cut.reasoning)));
    require(view_equal(view_of_bytes(&whole.content), view_of_bytes(&cut.content)));
    require(whole.calls.count == cut.calls.count);
    for (size_t i = 0; i < whole.calls.count; i++) {
        const char *arguments = whole.calls.items[i]->arguments;
        json_t *parsed = json_loads(arguments, JSON_ALLOW_NUL | JSON_DECODE_INT_AS_REAL, NULL);
        require(json_is_object(parsed) &&
                view_is(view_of(arguments), cut.calls.items[i]->arguments));
        json_decref(parsed);
    }
    bool accepted = whole.calls.count;
    reply_release(&whole);
    reply_release(&cut);
    json_decref(rules.tools);
    return accepted;
}

/* A list of the messages, the tools, an effort and a template. */
bool fuzz_conversation(const uint8_t *data, size_t size)
{
    json_t *parts = json_loadb((const char *)data, size, 0, NULL);
    struct turn_request request = {
        .source = view_of_json(json_array_get(parts, 3)),
        .origin = "input",
        .effort = json_string_value(json_array_get(parts, 2)),
        .continues = true,
    };
    struct marked_bytes prompt = {0};
    struct reply_rules rules = {0};
    bool accepted =
        conversation_read(json_array_get(parts, 0), &request.messages, NULL) == CLINFER_OK &&
        conversation_read_tools(json_array_get(parts, 1), &request.tools, NULL) == CLINFER_OK &&
        turn_render(&request, view_of("<s>"), view_of("</s>"), &prompt, &rules, NULL) == CLINFER_OK;
    struct call_grammar grammar = {0};
    rules.lazy = json_object_size(rules.tools) && size % 2;
    if (accepted)
        call_grammar_write(&grammar, &rules, rules.tools, NULL, NULL);
    call_grammar_release(&grammar);
    require(!accepted || prompt.text.size == prompt.from_message.size);
    marked_free(&prompt);
    json_decref(rules.tools);
    json_decref(request.tools);
    json_decref(request.messages);
    json_decref(parts);
    return accepted;
}
