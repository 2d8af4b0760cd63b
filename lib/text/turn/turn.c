#include "text/turn/turn.h"

#include "base/json.h"
#include "text/json_fields.h"
#include "text/turn/adapt.h"
#include "text/turn/conversation.h"

#define ACTION "the chat"

/* Templates have three names for the switch, and refuse the efforts that they do not know. Each is
 * tried in turn, and last none. gpt-oss's refuses nothing, but its model knows only three. */
static json_t *variables_for(const struct turn_request *request, const struct reply_rules *rules,
                             size_t attempt)
{
    const char *effort = request->effort;
    bool off = strcmp(effort, "none") == 0;
    if (rules->reasoning->header_end &&
        (off || view_is(view_of(effort), "xhigh") || view_is(view_of(effort), "max")))
        effort = off ? "low" : "high";
    else if (strcmp(effort, "default") == 0)
        effort = rules->reasoning->open[0] == '[' ? "high" : NULL; /* Mistral's default is off */
    const char *efforts[] = {effort, off ? NULL : "high", NULL};
    json_t *variables = json_pack("{s:b, s:b, s:s*}", "enable_thinking", !off, "thinking", !off,
                                  "reasoning_effort", efforts[attempt]);
    return request->variables ? json_merge(variables, json_incref((json_t *)request->variables))
                              : variables;
}

static clinfer_status render(const struct turn_request *request, const struct jinja_template *chat,
                             struct chat_request adapted, const struct text_view ends[2],
                             struct marked_bytes *prompt, const struct reply_rules *rules,
                             clinfer_error *error)
{
    if (!request->effort)
        return chat_template_render_whole(chat, &adapted, ends[0], ends[1], prompt, error);
    clinfer_status status = CLINFER_ERROR_INPUT;
    size_t attempts = view_contains(request->source, view_of("reasoning_effort")) ? 3 : 1;
    for (size_t attempt = 0; attempt < attempts && status == CLINFER_ERROR_INPUT; attempt++) {
        json_t *variables = variables_for(request, rules, attempt);
        adapted.variables = variables;
        status = variables
                     ? chat_template_render_whole(chat, &adapted, ends[0], ends[1], prompt, error)
                     : FAIL_MEMORY(error, ACTION);
        json_decref(variables);
    }
    return status;
}

static void append(struct marked_bytes *prompt, struct text_view text, enum mark mark)
{
    bytes_append(&prompt->text, text.data, text.size);
    marked_fill(prompt, mark);
}

/* A user's text that ends in <think> opens nothing. */
static bool opens_reasoning(const struct marked_bytes *prompt,
                            const struct reasoning_syntax *syntax)
{
    struct text_view text = without_last_blanks(view_of_bytes(&prompt->text));
    struct text_view open = view_of(syntax->open);
    return view_ends_with(text, open) &&
           mark_of(marked_slice(marked_contents(prompt), text.size - open.size, text.size)) ==
               MARK_NONE;
}

static void open_reasoning(struct marked_bytes *prompt, struct reply_rules *rules)
{
    if (rules->start != PLACE_REASONING)
        append(prompt, view_of(rules->reasoning->open), MARK_NONE);
    rules->start = PLACE_REASONING;
}

static void close_reasoning(struct marked_bytes *prompt, struct reply_rules *rules)
{
    const struct reasoning_syntax *syntax = rules->reasoning;
    bool own_lines = view_ends_with(view_of_bytes(&prompt->text), view_of("<think>\n"));
    append(prompt, view_of(own_lines ? "\n" : ""), MARK_NONE);
    append(prompt, view_of(syntax->close), MARK_NONE);
    append(prompt, view_of(own_lines ? "\n\n" : syntax->next_header), MARK_NONE);
    rules->start = syntax->header_end ? PLACE_HEADER : PLACE_START;
}

/* After the opening of a new answer, because templates would trim the message and close it. */
static void continue_message(struct marked_bytes *prompt, struct reply_rules *rules,
                             const json_t *message)
{
    const struct reasoning_syntax *syntax = rules->reasoning;
    struct text_view content = text_at(message, "content"), open = view_of(syntax->open);
    struct text_view reasoning = text_at(message, "reasoning_content");
    rules->continues = content.size || reasoning.size;
    if (!reasoning.size && view_starts_with(content, open)) {
        size_t start =
            rules->start == PLACE_REASONING ? skip_blanks(content, open.size) : open.size;
        size_t end = view_find(content, start, view_of(syntax->close));
        open_reasoning(prompt, rules);
        append(prompt, view_slice(content, start, end), MARK_ASSISTANT);
        if (end == content.size)
            return;
        append(prompt, view_of(syntax->close), MARK_NONE);
        append(prompt, view_slice(content, end + strlen(syntax->close), content.size),
               MARK_ASSISTANT);
        rules->start = PLACE_CONTENT;
        return;
    }
    if (reasoning.size) {
        open_reasoning(prompt, rules);
        append(prompt, reasoning, MARK_ASSISTANT);
    }
    if (!content.size)
        return;
    if (rules->start == PLACE_REASONING)
        close_reasoning(prompt, rules);
    append(prompt, view_of(syntax->answer_header), MARK_NONE);
    append(prompt, content, MARK_ASSISTANT);
    rules->start = PLACE_CONTENT;
}

static void open_reply(const struct turn_request *request, const json_t *continued,
                       struct marked_bytes *prompt, struct reply_rules *rules)
{
    bool by_messages = rules->reasoning->header_end;
    rules->start = by_messages                                 ? PLACE_HEADER
                   : opens_reasoning(prompt, rules->reasoning) ? PLACE_REASONING
                                                               : PLACE_START;
    /* Some templates have no switch, and their models must find the reasoning over. */
    if (view_is(view_of(request->effort), "none") &&
        (by_messages || rules->start == PLACE_REASONING)) {
        open_reasoning(prompt, rules);
        close_reasoning(prompt, rules);
    }
    if (continued)
        continue_message(prompt, rules, continued);
    struct text_view close = view_of(rules->reasoning->close);
    rules->may_reason = rules->start != PLACE_CONTENT &&
                        !view_is(view_of(request->effort), "none") &&
                        view_contains(request->source, close) &&
                        !view_ends_with(without_last_blanks(view_of_bytes(&prompt->text)), close);
}

static bool uses_tools(const struct turn_request *request)
{
    bool uses = json_array_size(request->tools);
    for (size_t i = 0; !uses && i < json_array_size(request->messages); i++)
        uses = json_object_get(json_array_get(request->messages, i), "tool_calls");
    return uses;
}

static json_t *schemas_by_name(const json_t *tools)
{
    json_t *schemas = json_object();
    for (size_t i = 0; i < json_array_size(tools); i++) {
        const json_t *tool = json_array_get(tools, i);
        schemas =
            json_merge(schemas, json_pack("{s:O}", json_string_value(function_of(tool, "name")),
                                          function_of(tool, "parameters")));
    }
    return schemas;
}

clinfer_status turn_render(const struct turn_request *request, struct text_view bos,
                           struct text_view eos, struct marked_bytes *prompt,
                           struct reply_rules *rules, clinfer_error *error)
{
    rules->calls = call_syntax_of(request->source);
    rules->reasoning = reasoning_syntax_of(request->source);
    rules->tools = schemas_by_name(request->tools);
    struct jinja_template *chat;
    clinfer_status status = chat_template_create(request->source, request->origin, &chat, error);
    if (status != CLINFER_OK)
        return status;
    size_t count = json_array_size(request->messages);
    const json_t *last = json_array_get(request->messages, count - 1);
    bool continues = request->continues && count > 1 &&
                     view_is(text_at(last, "role"), "assistant") &&
                     !json_object_get(last, "tool_calls");
    bool adapts = uses_tools(request), lists_tools = false;
    json_t *messages =
        adapts ? adapt_messages(chat, rules->calls, request->messages, request->tools, &lists_tools)
               : json_copy(request->messages);
    if (continues)
        json_array_remove(messages, json_array_size(messages) - 1);
    struct chat_request adapted = {
        .messages = messages,
        .tools = lists_tools && json_array_size(request->tools) ? request->tools : NULL,
        .variables = request->variables,
        .add_generation_prompt = true,
        .max_memory = request->max_memory,
    };
    status = messages && rules->tools ? render(request, chat, adapted,
                                               (struct text_view[]){bos, eos}, prompt, rules, error)
                                      : FAIL_MEMORY(error, ACTION);
    if (status == CLINFER_OK && adapts && !adapt_restore_marks(rules->calls, prompt))
        status = FAIL_MEMORY(error, ACTION);
    if (status == CLINFER_OK)
        open_reply(request, continues ? last : NULL, prompt, rules);
    json_decref(messages);
    jinja_free(chat);
    return status == CLINFER_OK && marked_failed(prompt) ? FAIL_MEMORY(error, ACTION) : status;
}
