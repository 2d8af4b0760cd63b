#include "api/picture.h"
#include "api/required.h"
#include "api/sized.h"
#include "base/json.h"
#include "base/json_parse.h"
#include "text/chat_builtin.h"
#include "text/turn/call_grammar.h"
#include "text/turn/conversation.h"
#include "text/turn/turn.h"

#include <stdlib.h>

struct clinfer_turn {
    const clinfer_model *model;
    struct bytes text; /* of the prompt */
    struct reply_rules rules;
    json_t *required; /* those of its tools that a reply must call; or NULL */
    json_t *strict;   /* has their names as keys; or NULL */
};

struct clinfer_reply {
    const struct model *model;
    struct reply reply;
    clinfer_reply_state state;
};

static clinfer_status convert_messages(const clinfer_chat *chat, json_t **messages,
                                       clinfer_error *error)
{
    /* The tokenizer takes any bytes, but adapt.h does not. */
    json_t *(*string)(const char *) = chat->tools ? json_from_text : json_string_nocheck;
    *messages = json_array();
    for (size_t i = 0; i < chat->message_count; i++) {
        const clinfer_message *message = &chat->messages[i];
        if (!message->role || !message->content)
            return FAIL(error, CLINFER_ERROR_INPUT, "chat", "message %zu has no role or no content",
                        i + 1);
        json_append(messages, json_pack("{s:o, s:o}", "role", string(message->role), "content",
                                        string(message->content)));
    }
    return *messages ? CLINFER_OK : FAIL_MEMORY(error, "chat");
}

static clinfer_status parse(const char *text, json_type type, const char *what, json_t **value,
                            clinfer_error *error)
{
    if (!text)
        return CLINFER_OK;
    json_error_t problem;
    *value = json_parse(text, strlen(text), 0, &problem);
    if (json_ran_out(*value, &problem))
        return FAIL_MEMORY(error, what);
    if (*value && json_typeof(*value) == type)
        return CLINFER_OK;
    return FAIL(error, CLINFER_ERROR_INPUT, what, "not a JSON %s%s%s",
                type == JSON_ARRAY ? "array" : "object", *value ? "" : ": ",
                *value ? "" : problem.text);
}

static clinfer_status read_list(const char *text, const char *what,
                                clinfer_status (*read)(const json_t *, json_t **, clinfer_error *),
                                json_t **list, clinfer_error *error)
{
    json_t *given = NULL;
    clinfer_status status = parse(text, JSON_ARRAY, what, &given, error);
    if (status == CLINFER_OK)
        status = read(given, list, error);
    json_decref(given);
    return status;
}

/* The chat's own system prompt stays first, in place of the model's. */
static clinfer_status add_first_messages(const json_t *first, json_t *messages,
                                         clinfer_error *error)
{
    size_t at = strcmp(json_text_at(json_array_get(messages, 0), "role"), "system") == 0;
    size_t replaced = at && strcmp(json_text_at(json_array_get(first, 0), "role"), "system") == 0;
    for (size_t i = replaced; i < json_array_size(first); i++) {
        const json_t *message = json_array_get(first, i);
        json_t *copy = json_pack("{s:s, s:s}", "role", json_text_at(message, "role"), "content",
                                 json_text_at(message, "content"));
        if (json_array_insert_new(messages, at++, copy) != 0)
            return FAIL_MEMORY(error, "chat");
    }
    return CLINFER_OK;
}

static clinfer_status render(const clinfer_model *model, const clinfer_chat *chat,
                             struct marked_bytes *prompt, struct reply_rules *rules,
                             clinfer_error *error)
{
    const struct model_info *info = model_info(model->model);
    /* Not compiled while loading, so that a broken one does not get in the way of raw prompts. */
    const char *source = chat->chat_template ? chat->chat_template : info->chat_template;
    /* A built-in's text, not its name, tells how the model reasons and calls tools. */
    const char *builtin = chat_builtin_source(view_of(source ? source : "chatml"));
    struct turn_request request = {
        .source = view_of(builtin ? builtin : source),
        .origin = chat->chat_template ? "--chat-template" : model->path,
        .effort = chat->reasoning_effort,
        .continues = chat->continue_last,
        .max_memory = chat->max_memory,
    };
    json_t *variables = NULL;
    clinfer_status status =
        chat->conversation
            ? read_list(chat->conversation, "messages", conversation_read, &request.messages, error)
            : convert_messages(chat, &request.messages, error);
    if (status == CLINFER_OK)
        status = add_first_messages(info->first_messages, request.messages, error);
    if (status == CLINFER_OK)
        status = read_list(chat->tools, "tools", conversation_read_tools, &request.tools, error);
    if (status == CLINFER_OK)
        status = parse(chat->variables, JSON_OBJECT, "chat template variables", &variables, error);
    request.variables = variables;
    rules->one_call = chat->one_call;
    if (status == CLINFER_OK)
        status = turn_render(
            &request, tokenizer_bytes(info->tokenizer, tokenizer_bos(info->tokenizer)),
            tokenizer_bytes(info->tokenizer, tokenizer_eos(info->tokenizer)), prompt, rules, error);
    json_decref(variables);
    json_decref(request.tools);
    json_decref(request.messages);
    return status;
}

static clinfer_status find_gate(const struct tokenizer *tokenizer, struct reply_rules *rules,
                                clinfer_error *error)
{
    struct text_view gate = view_of(reply_gate(rules));
    struct token_list tokens = {0};
    clinfer_status status = tokenizer_encode(
        tokenizer, gate, &(struct encode_options){.parse_special = true}, &tokens, error);
    for (size_t i = 0; i < tokens.count; i++)
        rules->gate_is_control |= tokenizer_is_control(tokenizer, tokens.ids[i]) &&
                                  view_equal(tokenizer_bytes(tokenizer, tokens.ids[i]), gate);
    token_list_free(&tokens);
    return status;
}

static clinfer_status require_tool(clinfer_turn *turn, const char *name, clinfer_error *error)
{
    json_t *tools = turn->rules.tools, *schema = json_object_get(tools, name);
    if (*name ? !schema : !json_object_size(tools))
        return FAIL(error, CLINFER_ERROR_INPUT, "tool_choice", "there is no tool %s%.80s",
                    *name ? "called " : "to call", name);
    turn->required = *name ? json_pack("{s:O}", name, schema) : json_incref(tools);
    return turn->required ? CLINFER_OK : FAIL_MEMORY(error, "chat");
}

static clinfer_status read_strict_names(const json_t *tools, json_t **names, clinfer_error *error)
{
    *names = json_object();
    for (size_t i = 0; i < json_array_size(tools); i++) {
        const json_t *function = json_object_get(json_array_get(tools, i), "function");
        if (json_is_true(json_object_get(function, "strict")))
            *names = json_merge(*names, json_pack("{s:n}", json_text_at(function, "name")));
    }
    return *names ? CLINFER_OK : FAIL_MEMORY(error, "tools");
}

clinfer_status clinfer_turn_create(const clinfer_model *model, const clinfer_chat *chat,
                                   clinfer_tokens *prompt, clinfer_turn **turn,
                                   clinfer_error *error)
{
    RETURN_IF_NULL(error, turn);
    *turn = NULL;
    RETURN_IF_NULL(error, prompt);
    clinfer_tokens_free(prompt);
    RETURN_IF_NULL(error, model);
    RETURN_IF_NULL(error, chat);
    COPY_OR_RETURN(error, clinfer_chat, given, chat);
    if (!given.conversation)
        RETURN_IF_NULL_ARRAY(error, chat->messages, given.message_count);
    clinfer_turn *created = calloc(1, sizeof *created);
    if (!created)
        return FAIL_MEMORY(error, "chat");
    created->model = model;
    struct marked_bytes text = {0};
    struct token_list tokens = {0};
    clinfer_status status = render(model, &given, &text, &created->rules, error);
    if (status == CLINFER_OK && json_object_size(created->rules.tools))
        status = find_gate(model_info(model->model)->tokenizer, &created->rules, error);
    if (status == CLINFER_OK)
        status = read_list(given.tools, "tools", read_strict_names, &created->strict, error);
    if (status == CLINFER_OK && given.required_tool)
        status = require_tool(created, given.required_tool, error);
    if (status == CLINFER_OK)
        status = encode_with_pictures(model->model, view_of_bytes(&text.text), chat_encoding(&text),
                                      &tokens, error);
    created->text = text.text;
    bytes_free(&text.from_message);
    if (status != CLINFER_OK) {
        token_list_free(&tokens);
        clinfer_turn_free(created);
        return status;
    }
    *prompt = (clinfer_tokens){tokens.ids, tokens.count};
    *turn = created;
    return CLINFER_OK;
}

static clinfer_status compile(const clinfer_turn *turn, json_t *tools,
                              const clinfer_grammar_options *answer, clinfer_grammar **grammar,
                              clinfer_error *error)
{
    struct call_grammar written = {0};
    clinfer_status status = call_grammar_write(
        &written, &turn->rules, json_object_size(tools) ? tools : NULL, answer, error);
    if (status == CLINFER_OK)
        status = clinfer_grammar_create(turn->model, &written.options, grammar, error);
    call_grammar_release(&written);
    return status;
}

/* Only a strict tool's schema is refused. If another is in the way, the others take any object. */
static clinfer_status compile_lazy(const clinfer_turn *turn, clinfer_grammar **grammar,
                                   clinfer_error *error)
{
    clinfer_status status = compile(turn, turn->rules.tools, NULL, grammar, error);
    if (status != CLINFER_ERROR_INPUT)
        return status;
    json_t *tools = json_copy(turn->rules.tools), *schema;
    const char *name;
    json_object_foreach(turn->rules.tools, name, schema)
    {
        if (!json_object_get(turn->strict, name))
            tools = json_merge(tools, json_pack("{s:{s:s, s:b}}", name, "type", "object",
                                                "additionalProperties", true));
    }
    status = tools ? compile(turn, tools, NULL, grammar, error) : FAIL_MEMORY(error, "tools");
    json_decref(tools);
    return status;
}

clinfer_status clinfer_turn_constrain(clinfer_turn *turn, const clinfer_grammar_options *options,
                                      clinfer_grammar **grammar, clinfer_error *error)
{
    RETURN_IF_NULL(error, grammar);
    *grammar = NULL;
    RETURN_IF_NULL(error, turn);
    COPY_OR_RETURN(error, clinfer_grammar_options, answer, options);
    bool lazy = !turn->required && !options;
    if (lazy && !json_object_size(turn->strict))
        return CLINFER_OK;
    if (options && !turn->required)
        RETURN_IF_NULL(error, answer.text);
    RETURN_IF_NULL_ARRAY(error, answer.rules, answer.rule_count);
    turn->rules.lazy = lazy;
    clinfer_status status = lazy ? compile_lazy(turn, grammar, error)
                            : turn->required
                                ? compile(turn, turn->required, NULL, grammar, error)
                                : compile(turn, turn->rules.tools, &answer, grammar, error);
    turn->rules.exact = status == CLINFER_OK;
    turn->rules.lazy &= turn->rules.exact;
    return status;
}

const char *clinfer_turn_text(const clinfer_turn *turn, size_t *size)
{
    if (size)
        *size = turn ? turn->text.size : 0;
    return turn ? view_of_bytes(&turn->text).data : NULL;
}

bool clinfer_turn_continues(const clinfer_turn *turn)
{
    return turn && turn->rules.continues;
}

void clinfer_turn_free(clinfer_turn *turn)
{
    if (!turn)
        return;
    json_decref(turn->rules.tools);
    json_decref(turn->required);
    json_decref(turn->strict);
    bytes_free(&turn->text);
    free(turn);
}

clinfer_status clinfer_model_tokenize_chat(const clinfer_model *model, const clinfer_chat *chat,
                                           clinfer_tokens *tokens, clinfer_error *error)
{
    RETURN_IF_NULL(error, tokens);
    clinfer_turn *turn;
    clinfer_status status = clinfer_turn_create(model, chat, tokens, &turn, error);
    clinfer_turn_free(turn);
    return status;
}

clinfer_status clinfer_reply_create(const clinfer_turn *turn, clinfer_reply **reply,
                                    clinfer_error *error)
{
    RETURN_IF_NULL(error, reply);
    *reply = NULL;
    RETURN_IF_NULL(error, turn);
    clinfer_reply *created = *reply = malloc(sizeof *created);
    if (!created)
        return FAIL_MEMORY(error, "reply");
    *created = (clinfer_reply){
        turn->model->model, reply_start(&turn->rules), {.reasoning = "", .content = ""}};
    return CLINFER_OK;
}

static clinfer_status add(clinfer_reply *reply, const char *text, size_t size, int32_t token,
                          bool last, clinfer_error *error)
{
    RETURN_IF_NULL(error, reply);
    RETURN_IF_NULL_ARRAY(error, text, size);
    struct reply *read = &reply->reply;
    const struct tokenizer *tokenizer = model_info(reply->model)->tokenizer;
    struct text_view spelling = tokenizer_bytes(tokenizer, token);
    if (token < 0)
        reply_add(read, (struct text_view){text, size}, false);
    else
        reply_add_ordinary(read, (struct text_view){text, size});
    bool marks = tokenizer_is_control(tokenizer, token) &&
                 !model_is_end_token(reply->model, token) && reply_wants_control(read, spelling);
    bool went_well = reply_add(read, marks ? spelling : view_of(""), last);
    reply->state = (clinfer_reply_state){
        .reasoning = view_of_bytes(&read->reasoning).data,
        .content = view_of_bytes(&read->content).data,
        .reasoning_size = read->reasoning.size,
        .content_size = read->content.size,
        .reasoning_added = read->reasoning.size - reply->state.reasoning_size,
        .content_added = read->content.size - reply->state.content_size,
        .calls = read->calls.items,
        .call_count = read->calls.count,
        .begun = read->begun.items,
        .begun_count = read->begun.count,
    };
    return went_well ? CLINFER_OK : FAIL_MEMORY(error, "reply");
}

clinfer_status clinfer_reply_add(clinfer_reply *reply, const char *text, size_t size, int32_t token,
                                 clinfer_error *error)
{
    return add(reply, text, size, token, false, error);
}

clinfer_status clinfer_reply_end(clinfer_reply *reply, const char *text, size_t size, int32_t token,
                                 clinfer_error *error)
{
    return add(reply, text, size, token, true, error);
}

const clinfer_reply_state *clinfer_reply_get_state(const clinfer_reply *reply)
{
    return reply ? &reply->state : NULL;
}

void clinfer_reply_free(clinfer_reply *reply)
{
    if (reply)
        reply_release(&reply->reply);
    free(reply);
}
