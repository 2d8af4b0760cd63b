#include "text/turn/adapt.h"

#include "base/json.h"
#include "text/json_fields.h"
#include "text/turn/conversation.h"

/* A message cannot spell a control token, so a mark is carried through the template as a byte that
 * UTF-8 never has. */
#define FIRST_STAND_IN 0xf8
_Static_assert(FIRST_STAND_IN + CALL_MARK_COUNT <= 0x100, "each mark needs a byte");

#define JSON_STYLE (JSON_ENCODE_ANY | JSON_REAL_PRECISION(15))
#define PROBE_CALL(number)                                                                         \
    "{\"id\": \"call0000" number "\", \"type\": \"function\", \"function\": {\"name\": \"f\","     \
    " \"arguments\": {\"k\": \"a7e1-call" number "\"}}}"

/* What a template does by itself. */
struct abilities {
    bool lists_tools, writes_calls, writes_several, writes_results;
    bool wants_text; /* for the arguments */
};

/* Adds messages to a list. */
struct adapter {
    const struct call_syntax *syntax;
    struct abilities can;
    json_t *messages;
};

static json_t *take_text(struct bytes *text)
{
    json_t *string =
        text->failed ? NULL : json_stringn_nocheck(view_of_bytes(text).data, text->size);
    bytes_free(text);
    return string;
}

static void write_string(struct bytes *out, const json_t *string)
{
    bytes_append(out, json_string_value(string), json_string_length(string));
}

static void write_mark(struct bytes *out, const struct call_syntax *syntax, enum call_mark mark)
{
    if (syntax->marks[mark])
        bytes_append(out, &(unsigned char){(unsigned char)(FIRST_STAND_IN + mark)}, 1);
}

static void write_arguments(struct bytes *out, const struct call_syntax *syntax, json_t *arguments)
{
    if (syntax->form != FORM_KEYWORDS) {
        json_write(out, json_incref(arguments), JSON_STYLE);
        return;
    }
    const char *key, *separator = "";
    json_t *value;
    json_object_foreach(arguments, key, value)
    {
        bytes_printf(out, "%s%s=", separator, key);
        json_write(out, json_incref(value), JSON_STYLE);
        separator = ", ";
    }
}

static void write_calls(struct bytes *out, const struct call_syntax *syntax, const json_t *calls)
{
    write_mark(out, syntax, CALL_TRIGGER);
    for (size_t i = 0; i < json_array_size(calls); i++) {
        write_mark(out, syntax, i ? CALL_BETWEEN : CALL_OPEN);
        write_mark(out, syntax, CALL_BEFORE_NAME);
        write_string(out, function_of(json_array_get(calls, i), "name"));
        write_mark(out, syntax, CALL_AFTER_NAME);
        write_arguments(out, syntax, function_of(json_array_get(calls, i), "arguments"));
        write_mark(out, syntax, CALL_AFTER_CALL);
    }
    write_mark(out, syntax, CALL_CLOSE);
}

bool adapt_restore_marks(const struct call_syntax *syntax, struct marked_bytes *prompt)
{
    struct marked_bytes restored = {0};
    struct marked_view text = marked_contents(prompt);
    size_t start = 0;
    for (size_t at = 0; at < text.text.size; at++) {
        int mark = (unsigned char)text.text.data[at] - FIRST_STAND_IN;
        if (mark < 0 || mark >= CALL_MARK_COUNT)
            continue;
        marked_append(&restored, marked_slice(text, start, at));
        marked_append(&restored, (struct marked_view){
                                     .text = view_of(call_mark(syntax, (enum call_mark)mark))});
        start = at + 1;
    }
    if (!start)
        return true;
    marked_append(&restored, marked_slice(text, start, text.text.size));
    marked_free(prompt);
    *prompt = restored;
    return !marked_failed(prompt);
}

/* With `count` of its calls from `first` on. */
static json_t *with_calls(const json_t *message, size_t first, size_t count, bool as_text)
{
    json_t *calls = json_array();
    for (size_t i = first; i < first + count; i++) {
        json_t *call = json_array_get(json_object_get(message, "tool_calls"), i);
        struct bytes text = {0};
        if (as_text)
            json_write(&text, json_incref(function_of(call, "arguments")), JSON_STYLE);
        json_append(&calls, as_text ? json_merge(json_copy(call),
                                                 json_pack("{s:{s:O, s:o}}", "function", "name",
                                                           function_of(call, "name"), "arguments",
                                                           take_text(&text)))
                                    : json_incref(call));
    }
    return json_merge(first ? json_pack("{s:s, s:s}", "role", "assistant", "content", "")
                            : json_copy((json_t *)message),
                      json_pack("{s:o}", "tool_calls", calls));
}

/* Renders a chat with so many calls, and returns whether the last is there. */
static bool probe(const struct jinja_template *chat, size_t count, struct abilities *can)
{
    json_t *parts = json_loads(
        "[[{\"type\": \"function\", \"function\": {\"name\": \"f\", \"description\": \"a7e1-tool\","
        " \"parameters\": {\"type\": \"object\", \"properties\": {}}}}],"
        " {\"role\": \"assistant\", \"content\": \"\", \"tool_calls\": [" PROBE_CALL(
            "1") ", " PROBE_CALL("2") "]},"
                                      " {\"role\": \"tool\", \"content\": \"a7e1-result\", "
                                      "\"name\": \"f\", \"tool_call_id\": \"call00001\"}]",
        0, NULL);
    json_t *messages = json_pack("[{s:s, s:s}, o, O]", "role", "user", "content", "Hi",
                                 with_calls(json_array_get(parts, 1), 0, count, can->wants_text),
                                 json_array_get(parts, 2));
    struct chat_request request = {messages, json_array_get(parts, 0),
                                   .add_generation_prompt = true};
    struct marked_bytes prompt = {0};
    bool rendered = chat_template_render(chat, &request, view_of("<s>"), view_of("</s>"), &prompt,
                                         NULL) == CLINFER_OK;
    struct text_view text = rendered ? view_of_bytes(&prompt.text) : view_of("");
    can->lists_tools |= view_contains(text, view_of("a7e1-tool"));
    can->writes_results |= view_contains(text, view_of("a7e1-result"));
    bool written = view_contains(text, view_of(count == 1 ? "a7e1-call1" : "a7e1-call2"));
    marked_free(&prompt);
    json_decref(messages);
    json_decref(parts);
    return written;
}

static struct abilities find_abilities(const struct jinja_template *chat,
                                       const struct call_syntax *syntax)
{
    struct abilities can = {0};
    if (syntax == &default_call_syntax)
        return can;
    can.wants_text = !probe(chat, 1, &can);
    can.writes_calls = !can.wants_text || probe(chat, 1, &can);
    can.writes_several = can.writes_calls && probe(chat, 2, &can);
    return can;
}

static bool has_role(const json_t *message, const char *role)
{
    return view_is(text_at(message, "role"), role);
}

static json_t *system_with_tools(const struct call_syntax *syntax, const json_t *system,
                                 const json_t *tools)
{
    json_t *content = json_object_get(system, "content"), *functions = json_array();
    for (size_t i = 0; i < json_array_size(tools); i++)
        json_append(&functions, json_incref(json_object_get(json_array_get(tools, i), "function")));
    struct bytes text = {0};
    if (!syntax->tools_in_system) {
        write_string(&text, content);
        bytes_append_text(&text, text.size ? "\n\n" : "");
        bytes_append_text(&text, "You have these tools:\n");
    }
    json_write(&text, functions, JSON_STYLE);
    if (syntax->tools_in_system)
        return json_pack("{s:s, s:s, s:o}", "role", "system", "content",
                         content ? json_string_value(content) : "You can call these tools.",
                         "tools", take_text(&text));
    json_t *example = json_pack("[{s:{s:s, s:{s:s}}}]", "function", "name", "TOOL", "arguments",
                                "ARGUMENT", "VALUE");
    text.failed |= !example;
    bytes_append_text(&text, "\n\nIf you need one, call it in exactly this form, and wait for its "
                             "result. Otherwise just answer.\n");
    write_calls(&text, syntax, example);
    json_decref(example);
    return json_pack("{s:s, s:o}", "role", "system", "content", take_text(&text));
}

/* These take the messages from `at` on, and return where to go on. */

/* As one message with a user's that follows, since templates may want the roles to alternate. */
static size_t add_results_as_text(struct adapter *adapter, const json_t *messages, size_t at)
{
    struct bytes text = {0};
    const json_t *message;
    for (; has_role(message = json_array_get(messages, at), "tool"); at++)
        conversation_write_result(&text, text_at(message, "content"));
    if (has_role(message, "user")) {
        bytes_append_text(&text, "\n\n");
        write_string(&text, json_object_get(message, "content"));
        at++;
    }
    json_append(&adapter->messages,
                json_pack("{s:s, s:o}", "role", "user", "content", take_text(&text)));
    return at;
}

static size_t add_calls(struct adapter *adapter, const json_t *messages, size_t at)
{
    const json_t *message = json_array_get(messages, at++);
    const json_t *calls = json_object_get(message, "tool_calls");
    size_t count = json_array_size(calls), each = adapter->can.writes_several ? count : 1;
    if (!adapter->can.writes_calls) {
        struct bytes text = {0};
        write_string(&text, json_object_get(message, "content"));
        bytes_append_text(&text, text.size ? "\n" : "");
        write_calls(&text, adapter->syntax, calls);
        json_append(&adapter->messages,
                    json_pack("{s:s, s:o}", "role", "assistant", "content", take_text(&text)));
        return at;
    }
    for (size_t i = 0; i < count; i += each) {
        json_append(&adapter->messages, with_calls(message, i, each, adapter->can.wants_text));
        json_t *result = json_array_get(messages, at);
        if (i + each < count && json_equal(json_object_get(result, "tool_call_id"),
                                           json_object_get(json_array_get(calls, i), "id"))) {
            json_append(&adapter->messages, json_incref(result));
            at++;
        }
    }
    return at;
}

json_t *adapt_messages(const struct jinja_template *chat, const struct call_syntax *syntax,
                       const json_t *messages, const json_t *tools, bool *lists_tools)
{
    struct adapter adapter = {syntax, find_abilities(chat, syntax), json_array()};
    *lists_tools = adapter.can.lists_tools;
    size_t at = 0;
    if (json_array_size(tools) && !*lists_tools) {
        at = has_role(json_array_get(messages, 0), "system");
        json_append(&adapter.messages,
                    system_with_tools(syntax, at ? json_array_get(messages, 0) : NULL, tools));
    }
    for (json_t *message; (message = json_array_get(messages, at));) {
        if (json_object_get(message, "tool_calls")) {
            at = add_calls(&adapter, messages, at);
        } else if (has_role(message, "tool") && !adapter.can.writes_results) {
            at = add_results_as_text(&adapter, messages, at);
        } else {
            json_append(&adapter.messages, json_incref(message));
            at++;
        }
    }
    return adapter.messages;
}
