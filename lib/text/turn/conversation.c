#include "text/turn/conversation.h"

#include "base/json.h"
#include "base/json_parse.h"
#include "base/latch.h"
#include "text/json_fields.h"
#include "text/turn/syntax.h"

#define ARGUMENTS_MAX_MIB 8 /* of values, in all the strings of a chat */
#define RESULT_TAG "tool_response"

struct reader {
    json_t *messages;
    size_t number, call_count, arguments_cost;
    /* Of the latest message with calls: as given, as read, and the results so far. */
    const json_t *given_calls, *calls;
    json_t *results[MAX_CALLS];
    struct bytes orphans; /* results without a call, which go before the next words of the user */
    clinfer_error error;
};

static void refuse(struct reader *reader, const char *problem)
{
    LATCH(&reader->error, CLINFER_ERROR_INPUT, "messages", "message %zu %s", reader->number,
          problem);
}

static void check_memory(struct reader *reader, bool enough)
{
    if (!enough)
        LATCH_MEMORY(&reader->error, "messages");
}

static bool starts_result_tag(struct text_view text, size_t at)
{
    if (text.data[at++] != '<')
        return false;
    while (at < text.size && (is_blank(text.data[at]) || text.data[at] == '/'))
        at++;
    for (const char *tag = RESULT_TAG; *tag; tag++, at++)
        if (at == text.size || (text.data[at] | 0x20) != (*tag | 0x20))
            return false;
    return true;
}

void conversation_write_result(struct bytes *out, struct text_view result)
{
    bytes_printf(out, "%s<" RESULT_TAG ">\n", out->size ? "\n" : "");
    size_t start = 0;
    for (size_t at = 0; at < result.size; at++) {
        if (!starts_result_tag(result, at))
            continue;
        bytes_append(out, result.data + start, at - start);
        bytes_append_text(out, "&lt;");
        start = at + 1;
    }
    if (start < result.size)
        bytes_append(out, result.data + start, result.size - start);
    bytes_append_text(out, "\n</" RESULT_TAG ">");
}

/* Parts of text are joined by newlines. Nobody can take a part back out of a tool's result, so
 * there a note stands for what is not text. */
static json_t *read_content(struct reader *reader, const json_t *message, bool optional)
{
    json_t *content = json_object_get(message, "content");
    if (json_is_string(content))
        return json_incref(content);
    if (!json_is_array(content) && !(optional && (!content || json_is_null(content))))
        refuse(reader, "needs a content: a string or a list of parts");
    struct bytes joined = {0};
    bool after_text = false;
    for (size_t i = 0; i < json_array_size(content); i++) {
        const json_t *part = json_array_get(content, i);
        struct text_view type = text_at(part, "type"), text = text_at(part, "text");
        bool is_picture = view_is(type, "picture");
        bytes_append(&joined, "\n", after_text && !is_picture);
        after_text = !is_picture;
        if ((is_picture || view_is(type, "text")) && text.data)
            bytes_append(&joined, text.data, text.size);
        else if (view_is(text_at(message, "role"), "tool") && type.size)
            bytes_printf(&joined, "[%s left out: only text is supported]", type.data);
        else
            LATCH(&reader->error, CLINFER_ERROR_INPUT, "messages",
                  "message %zu has a part of type '%.*s'; only text is supported", reader->number,
                  VIEW_FORMAT(type));
    }
    content = joined.failed ? NULL : json_stringn_nocheck(view_of_bytes(&joined).data, joined.size);
    bytes_free(&joined);
    return content;
}

/* Templates need an object. What is none stays in one, so that the model can see its mistake. */
static json_t *read_arguments(struct reader *reader, json_t *given)
{
    struct text_view text = view_of_json(given);
    if (json_is_object(given))
        return json_incref(given);
    if (!given || json_is_null(given) || (text.data && !text.size))
        return json_object();
    if (!text.data)
        text = view_of("");
    reader->arguments_cost += json_cost(text.data, text.size);
    if (reader->arguments_cost > (size_t)ARGUMENTS_MAX_MIB << 20) {
        refuse(reader, "has too many values in its calls, with the earlier ones; shorten the chat");
        return NULL;
    }
    json_error_t problem;
    json_t *parsed = json_parse(text.data, text.size, JSON_ALLOW_NUL, &problem);
    if (!parsed && json_error_code(&problem) == json_error_numeric_overflow)
        parsed =
            json_parse(text.data, text.size, JSON_ALLOW_NUL | JSON_DECODE_INT_AS_REAL, &problem);
    if (json_is_object(parsed) || json_ran_out(parsed, &problem))
        return parsed;
    json_decref(parsed);
    return json_pack("{s:O}", "malformed_arguments", given);
}

static json_t *read_calls(struct reader *reader, const json_t *given)
{
    if (json_array_size(given) > MAX_CALLS ||
        (given && !json_is_array(given) && !json_is_null(given)))
        refuse(reader, "must have its tool_calls as a list of up to 256");
    if (!json_array_size(given))
        return NULL;
    json_t *calls = json_array();
    for (size_t i = 0; i < json_array_size(given) && !latched(&reader->error); i++) {
        const json_t *call = json_array_get(given, i);
        json_t *name = function_of(call, "name");
        if (!json_string_length(name))
            refuse(reader, "has a call without a function's name");
        /* Mistral's templates take no id but nine letters and digits. */
        json_append(&calls, json_pack("{s:o, s:s, s:{s:O, s:o}}", "id",
                                      json_sprintf("call%05zx", reader->call_count++ & 0xfffff),
                                      "type", "function", "function", "name", name, "arguments",
                                      read_arguments(reader, function_of(call, "arguments"))));
    }
    check_memory(reader, calls);
    return calls;
}

static void flush_results(struct reader *reader)
{
    for (size_t i = 0; i < json_array_size(reader->calls); i++) {
        if (reader->results[i])
            json_append(&reader->messages, reader->results[i]);
        reader->results[i] = NULL;
    }
    reader->given_calls = reader->calls = NULL;
}

/* Of the calls without a result: the one with its id, else with its name, else the first. */
static size_t find_call(const struct reader *reader, const json_t *result)
{
    size_t best = MAX_CALLS, best_score = 0;
    for (size_t i = 0; i < json_array_size(reader->calls); i++) {
        const json_t *call = json_array_get(reader->given_calls, i);
        size_t score =
            1 + (size_t)json_equal(function_of(call, "name"), json_object_get(result, "name"));
        if (json_equal(json_object_get(call, "id"), json_object_get(result, "tool_call_id")))
            score += 2;
        if (!reader->results[i] && score > best_score) {
            best = i;
            best_score = score;
        }
    }
    return best;
}

/* Clients that shorten a chat may cut off a call, and templates refuse a result without one. */
static void read_result(struct reader *reader, const json_t *given)
{
    size_t index = find_call(reader, given);
    const json_t *call = json_array_get(reader->calls, index);
    json_t *content = read_content(reader, given, true);
    check_memory(reader, content);
    if (call) {
        reader->results[index] =
            json_pack("{s:s, s:o, s:O, s:O}", "role", "tool", "content", content, "tool_call_id",
                      json_object_get(call, "id"), "name", function_of(call, "name"));
        check_memory(reader, reader->results[index]);
        return;
    }
    flush_results(reader);
    conversation_write_result(&reader->orphans, view_of_json(content));
    json_decref(content);
}

/* As one message with the user's `words`, if any, since templates may want the roles to alternate.
 */
static void flush_orphans(struct reader *reader, const json_t *words)
{
    struct bytes *text = &reader->orphans;
    if (words) {
        bytes_append_text(text, "\n\n");
        bytes_append(text, json_string_value(words), json_string_length(words));
    }
    check_memory(reader, !text->failed);
    if (text->size)
        json_append(&reader->messages, json_pack("{s:s, s:o}", "role", "user", "content",
                                                 json_stringn_nocheck(text->data, text->size)));
    bytes_free(text);
    *text = (struct bytes){0};
}

/* Templates differ in what they call the reasoning. gpt-oss's refuses it beside both others. */
static json_t *read_answer(struct reader *reader, const json_t *given)
{
    json_t *reasoning = json_object_get(given, "reasoning_content");
    if (!json_string_length(reasoning))
        reasoning = json_object_get(given, "reasoning");
    if (!json_string_length(reasoning))
        reasoning = NULL;
    json_t *content = read_content(reader, given, true);
    json_t *calls = read_calls(reader, json_object_get(given, "tool_calls"));
    json_t *thinking = calls && json_string_length(content) ? NULL : reasoning;
    return json_pack("{s:s, s:o, s:o*, s:O*, s:O*}", "role", "assistant", "content", content,
                     "tool_calls", calls, "reasoning_content", reasoning, "thinking", thinking);
}

static void read_message(struct reader *reader, const json_t *given)
{
    const char *role = json_text_at(given, "role");
    if (strcmp(role, "tool") == 0) {
        read_result(reader, given);
        return;
    }
    flush_results(reader);
    role = strcmp(role, "developer") == 0 ? "system" : role;
    bool is_answer = strcmp(role, "assistant") == 0;
    if (!is_answer && strcmp(role, "system") != 0 && strcmp(role, "user") != 0)
        refuse(reader,
               "must be an object whose role is system, developer, user, assistant or tool");
    if (json_is_object(json_object_get(given, "function_call")))
        refuse(reader, "has a function_call; give it in tool_calls");
    json_t *message = is_answer ? read_answer(reader, given)
                                : json_pack("{s:s, s:o}", "role", role, "content",
                                            read_content(reader, given, false));
    bool joins = reader->orphans.size && message && strcmp(role, "user") == 0;
    flush_orphans(reader, joins ? json_object_get(message, "content") : NULL);
    if (!joins)
        json_append(&reader->messages, json_incref(message));
    reader->given_calls = json_object_get(given, "tool_calls");
    reader->calls = reader->messages ? json_object_get(message, "tool_calls") : NULL;
    json_decref(message);
}

clinfer_status conversation_read(const json_t *given, json_t **messages, clinfer_error *error)
{
    struct reader reader = {.messages = json_array()};
    while (reader.number < json_array_size(given) && !latched(&reader.error))
        read_message(&reader, json_array_get(given, reader.number++));
    flush_results(&reader);
    flush_orphans(&reader, NULL);
    *messages = reader.messages;
    check_memory(&reader, *messages);
    return latch_report(&reader.error, error);
}

/* Templates take it for granted that these two are there. */
static json_t *complete_schema(json_t *schema)
{
    json_t *complete = json_is_object(schema) ? json_copy(schema) : json_object();
    if (json_object_update_missing_new(
            complete, json_pack("{s:s, s:{}}", "type", "object", "properties")) == 0)
        return complete;
    json_decref(complete);
    return NULL;
}

clinfer_status conversation_read_tools(const json_t *given, json_t **tools, clinfer_error *error)
{
    *tools = json_array();
    for (size_t i = 0; i < json_array_size(given); i++) {
        const json_t *tool = json_array_get(given, i);
        json_t *name = function_of(tool, "name"), *schema = function_of(tool, "parameters");
        json_t *description = function_of(tool, "description");
        if (!json_string_length(name) ||
            (schema && !json_is_object(schema) && !json_is_null(schema)))
            return FAIL(error, CLINFER_ERROR_INPUT, "tools",
                        "tool %zu must be a function with a name, and a schema as its parameters",
                        i + 1);
        description = json_is_string(description) ? json_incref(description) : json_string("");
        json_append(tools, json_pack("{s:s, s:{s:O, s:o, s:o}}", "type", "function", "function",
                                     "name", name, "description", description, "parameters",
                                     complete_schema(schema)));
    }
    return *tools ? CLINFER_OK : FAIL_MEMORY(error, "tools");
}
