#include "api/handles.h"
#include "api/required.h"
#include "api/sized.h"
#include "base/json_parse.h"
#include "text/chat.h"

#include <stdlib.h>

static clinfer_status parse_quantize(const char *name, enum type *type, clinfer_error *error)
{
    *type = name ? type_from_name(name) : TYPE_NONE;
    if (name && *type != TYPE_Q8_0 && *type != TYPE_Q4_0)
        return FAIL(error, CLINFER_ERROR_INPUT, "quantize", "expected q8_0 or q4_0, not '%s'",
                    name);
    return CLINFER_OK;
}

static clinfer_model_info public_info(const struct model_info *info)
{
    return (clinfer_model_info){
        .name = info->name,
        .architecture = info->architecture,
        .first_token =
            tokenizer_adds_bos(info->tokenizer) ? tokenizer_bos(info->tokenizer) : NO_TOKEN,
        .has_chat_template = info->chat_template != NULL,
        .vocabulary_size = info->vocabulary_size,
        .trained_context = info->trained_context,
        .layer_count = info->layer_count,
        .parameter_count = info->parameter_count,
        .weight_bytes = info->weight_bytes,
        .sampling = &info->sampling,
    };
}

clinfer_status clinfer_model_load(const char *path, const clinfer_model_options *options,
                                  clinfer_model **model, clinfer_error *error)
{
    RETURN_IF_NULL(error, model);
    *model = NULL;
    RETURN_IF_NULL(error, path);
    clinfer_model_options given;
    clinfer_status status =
        sized_copy(&given, sizeof given, options, "clinfer_model_options", error);
    struct model_options loading = {
        .vocabulary_only = given.vocabulary_only,
        .logger = &(struct logger){given.log, given.log_user},
    };
    if (status == CLINFER_OK)
        status = parse_quantize(given.quantize, &loading.quantize, error);
    if (status != CLINFER_OK)
        return status;

    clinfer_model *loaded = calloc(1, sizeof *loaded);
    if (!loaded)
        return FAIL_MEMORY(error, path);
    loaded->path = strdup(path);
    status =
        loaded->path ? model_load(path, &loading, &loaded->model, error) : FAIL_MEMORY(error, path);
    if (status != CLINFER_OK) {
        clinfer_model_free(loaded);
        return status;
    }
    loaded->info = public_info(model_info(loaded->model));
    *model = loaded;
    return CLINFER_OK;
}

const clinfer_model_info *clinfer_model_get_info(const clinfer_model *model)
{
    return model ? &model->info : NULL;
}

void clinfer_model_free(clinfer_model *model)
{
    if (!model)
        return;
    model_free(model->model);
    free(model->trie);
    free(model->path);
    free(model);
}

void clinfer_tokens_free(clinfer_tokens *tokens)
{
    if (!tokens)
        return;
    token_list_free(&(struct token_list){.ids = tokens->ids});
    *tokens = (clinfer_tokens){0};
}

/* Gives `list` to the caller if `status` is a success, and else frees it. */
static clinfer_status hand_over(clinfer_status status, struct token_list *list,
                                clinfer_tokens *tokens)
{
    if (status == CLINFER_OK)
        *tokens = (clinfer_tokens){list->ids, list->count};
    else
        token_list_free(list);
    return status;
}

clinfer_status clinfer_model_tokenize(const clinfer_model *model, const char *text, size_t size,
                                      unsigned flags, clinfer_tokens *tokens, clinfer_error *error)
{
    RETURN_IF_NULL(error, tokens);
    clinfer_tokens_free(tokens);
    RETURN_IF_NULL(error, model);
    RETURN_IF_NULL_ARRAY(error, text, size);
    if (flags & ~(unsigned)(CLINFER_TOKENIZE_NO_BOS | CLINFER_TOKENIZE_PARSE_SPECIAL))
        return FAIL(error, CLINFER_ERROR_INPUT, "tokenize", "%#x has an unknown flag", flags);
    struct token_list list = {0};
    struct encode_options options = {
        .add_bos = !(flags & CLINFER_TOKENIZE_NO_BOS),
        .add_eos = !(flags & CLINFER_TOKENIZE_NO_BOS),
        .parse_special = flags & CLINFER_TOKENIZE_PARSE_SPECIAL,
    };
    clinfer_status status =
        tokenizer_encode(model_info(model->model)->tokenizer, (struct text_view){text, size},
                         &options, &list, error);
    return hand_over(status, &list, tokens);
}

static clinfer_status convert_messages(const clinfer_chat *chat, json_t **messages,
                                       clinfer_error *error)
{
    RETURN_IF_NULL_ARRAY(error, chat->messages, chat->message_count);
    *messages = json_array();
    for (size_t i = 0; i < chat->message_count; i++) {
        const clinfer_message *message = &chat->messages[i];
        if (!message->role || !message->content)
            return FAIL(error, CLINFER_ERROR_INPUT, "chat", "message %zu has no role or no content",
                        i + 1);
        /* Unchecked, because the tokenizer takes any bytes. */
        json_t *item = json_pack("{s:o, s:o}", "role", json_string_nocheck(message->role),
                                 "content", json_string_nocheck(message->content));
        if (json_array_append_new(*messages, item) != 0)
            return FAIL_MEMORY(error, "chat");
    }
    return *messages ? CLINFER_OK : FAIL_MEMORY(error, "chat");
}

static clinfer_status parse_variables(const char *text, json_t **variables, clinfer_error *error)
{
    if (!text)
        return CLINFER_OK;
    json_error_t problem;
    *variables = json_parse(text, strlen(text), 0, &problem);
    if (json_ran_out(*variables, &problem))
        return FAIL_MEMORY(error, "chat template variables");
    if (json_is_object(*variables))
        return CLINFER_OK;
    return FAIL(error, CLINFER_ERROR_INPUT, "chat template variables", "not a JSON object%s%s",
                *variables ? "" : ": ", *variables ? "" : problem.text);
}

/* Not done while loading, so that a broken template does not get in the way of raw prompts. */
static clinfer_status compile_template(const clinfer_model *model, const char *source,
                                       struct jinja_template **compiled, clinfer_error *error)
{
    if (source)
        return chat_template_create(view_of(source), "--chat-template", compiled, error);
    source = model_info(model->model)->chat_template;
    return chat_template_create(view_of(source ? source : "chatml"), model->path, compiled, error);
}

clinfer_status clinfer_model_tokenize_chat(const clinfer_model *model, const clinfer_chat *chat,
                                           clinfer_tokens *tokens, clinfer_error *error)
{
    RETURN_IF_NULL(error, tokens);
    clinfer_tokens_free(tokens);
    RETURN_IF_NULL(error, model);
    RETURN_IF_NULL(error, chat);
    clinfer_chat given;
    json_t *messages = NULL, *variables = NULL;
    struct jinja_template *compiled = NULL;
    struct token_list list = {0};
    clinfer_status status = sized_copy(&given, sizeof given, chat, "clinfer_chat", error);
    if (status == CLINFER_OK)
        status = convert_messages(&given, &messages, error);
    if (status == CLINFER_OK)
        status = parse_variables(given.variables, &variables, error);
    if (status == CLINFER_OK)
        status = compile_template(model, given.chat_template, &compiled, error);
    if (status == CLINFER_OK) {
        struct chat_request request = {
            .messages = messages,
            .variables = variables,
            .add_generation_prompt = true,
            .max_memory = given.max_memory,
        };
        status = chat_template_encode(compiled, &request, model_info(model->model)->tokenizer,
                                      &list, error);
    }
    jinja_free(compiled);
    json_decref(variables);
    json_decref(messages);
    return hand_over(status, &list, tokens);
}
