#include "text/chat.h"

#include "base/json.h"
#include "text/chat_builtin.h"
#include "text/go_template.h"
#include "text/jinja/jinja.h"
#include "text/json_fields.h"

#include <stdlib.h>

#define ACTION "the chat"
#define STANDARD_VARIABLES 6

/* Without a tag it would ignore every message, so it is a mistyped name or a path. */
static clinfer_status refuse_name(struct text_view name, const char *origin, clinfer_error *error)
{
    struct bytes names = {0};
    for (size_t i = 0; chat_builtin_name(i); i++)
        bytes_printf(&names, "%s%s", i ? ", " : "", chat_builtin_name(i));
    error_set(error, CLINFER_ERROR_INPUT, origin,
              "\"%.*s\" is neither Jinja nor a built-in chat template (%s)", VIEW_FORMAT(name),
              view_of_bytes(&names).data);
    bytes_free(&names);
    return CLINFER_ERROR_INPUT;
}

/* Whether a chat with a system message at `place` fails, or loses it, while one without renders. */
static bool loses_system(const struct jinja_template *chat, size_t place)
{
    static const char probe[] = "a7e1 system text";
    json_t *messages = json_pack("[{ssss}{ssss}{ssss}]", "role", "user", "content", "Hi", "role",
                                 "assistant", "content", "Hi", "role", "user", "content", "Hi");
    struct chat_request request = {.messages = messages, .add_generation_prompt = true};
    struct marked_bytes prompt = {0};
    struct text_view bos = view_of("<s>"), eos = view_of("</s>");
    bool lost =
        chat_template_render(chat, &request, bos, eos, &prompt, NULL) == CLINFER_OK &&
        json_array_insert_new(messages, place,
                              json_pack("{ssss}", "role", "system", "content", probe)) == 0 &&
        (chat_template_render(chat, &request, bos, eos, &prompt, NULL) != CLINFER_OK ||
         !view_contains(view_of_bytes(&prompt.text), view_of(probe)));
    marked_free(&prompt);
    json_decref(messages);
    return lost;
}

clinfer_status chat_template_create(struct text_view source, const char *origin,
                                    struct jinja_template **chat, clinfer_error *error)
{
    *chat = NULL;
    if (chat_builtin_source(source))
        source = view_of(chat_builtin_source(source));
    else if (!view_contains(source, view_of("{{")) && !view_contains(source, view_of("{%")))
        return refuse_name(source, origin, error);
    if (view_contains(source, view_of("{%")) || !is_go_template(source))
        return jinja_compile(source, origin, chat, error);
    struct bytes jinja = {0};
    clinfer_status status = go_template_translate(source, origin, &jinja, error);
    if (status == CLINFER_OK)
        status = jinja_compile(view_of_bytes(&jinja), origin, chat, error);
    bytes_free(&jinja);
    return status;
}

struct text_view chat_template_in_config(const json_t *config)
{
    const json_t *templates = json_object_get(config, "chat_template");
    for (size_t i = 0; i < json_array_size(templates); i++)
        if (view_is(text_at(json_array_get(templates, i), "name"), "default"))
            return text_at(json_array_get(templates, i), "template");
    return view_of_json(templates);
}

static size_t list_variables(const struct chat_request *request, const json_t *bos,
                             const json_t *eos, struct jinja_variable *variables)
{
    size_t count = 0;
    variables[count++] = (struct jinja_variable){"documents", NULL, false};
    json_t *extra = (json_t *)request->variables;
    for (void *item = json_object_iter(extra); item; item = json_object_iter_next(extra, item))
        variables[count++] =
            (struct jinja_variable){json_object_iter_key(item), json_object_iter_value(item), true};
    variables[count++] = (struct jinja_variable){"messages", request->messages, true};
    variables[count++] = (struct jinja_variable){"tools", request->tools, true};
    variables[count++] = (struct jinja_variable){
        "add_generation_prompt", json_boolean(request->add_generation_prompt), false};
    variables[count++] = (struct jinja_variable){"bos_token", bos, false};
    variables[count++] = (struct jinja_variable){"eos_token", eos, false};
    return count;
}

clinfer_status chat_template_render(const struct jinja_template *chat,
                                    const struct chat_request *request, struct text_view bos,
                                    struct text_view eos, struct marked_bytes *prompt,
                                    clinfer_error *error)
{
    if (!json_is_array(request->messages))
        return FAIL(error, CLINFER_ERROR_INPUT, ACTION, "the messages are not a list");
    json_t *bos_json = json_stringn_nocheck(bos.size ? bos.data : "", bos.size);
    json_t *eos_json = json_stringn_nocheck(eos.size ? eos.data : "", eos.size);
    struct jinja_variable *variables =
        calloc(STANDARD_VARIABLES + json_object_size(request->variables), sizeof *variables);
    marked_clear(prompt);
    clinfer_status status =
        bos_json && eos_json && variables
            ? jinja_render(chat, variables, list_variables(request, bos_json, eos_json, variables),
                           request->now ? request->now : time(NULL),
                           request->max_memory ? request->max_memory : JINJA_MAX_MEMORY_BYTES,
                           prompt, error)
            : FAIL_MEMORY(error, ACTION);
    free(variables);
    json_decref(bos_json);
    json_decref(eos_json);
    return status;
}

static bool is_text_of(const json_t *messages, size_t index, const char *role)
{
    const json_t *message = json_array_get(messages, index);
    return view_is(text_at(message, "role"), role) && text_at(message, "content").data;
}

/* The messages from `first` to `end` as one, which has the other members of the first. */
static json_t *join(const json_t *messages, size_t first, size_t end, const char *role)
{
    struct bytes text = {0};
    for (size_t i = first; i < end; i++) {
        struct text_view content = text_at(json_array_get(messages, i), "content");
        bytes_append_text(&text, text.size ? "\n\n" : "");
        bytes_append(&text, content.data, content.size);
    }
    json_t *joined =
        json_merge(json_copy(json_array_get(messages, first)),
                   json_pack("{s:s, s:o}", "role", role, "content",
                             text.failed ? NULL : json_stringn_nocheck(text.data, text.size)));
    bytes_free(&text);
    return joined;
}

/* A system message joins the user's beside it, unless it `may_lead`. NULL when out of memory. */
static json_t *fold_system(const json_t *messages, bool may_lead)
{
    json_t *folded = json_array();
    for (size_t first = 0, end; first < json_array_size(messages); first = end) {
        bool leads = may_lead && first == 0 && is_text_of(messages, 0, "system"),
             has_system = false;
        for (end = first;
             is_text_of(messages, end, "system") || (!leads && is_text_of(messages, end, "user"));
             end++)
            has_system |= is_text_of(messages, end, "system");
        end += end == first;
        if (has_system)
            json_append(&folded, join(messages, first, end, leads ? "system" : "user"));
        for (size_t i = first; !has_system && i < end; i++)
            json_append(&folded, json_incref(json_array_get(messages, i)));
    }
    return folded;
}

clinfer_status chat_template_render_whole(const struct jinja_template *chat,
                                          const struct chat_request *request, struct text_view bos,
                                          struct text_view eos, struct marked_bytes *prompt,
                                          clinfer_error *error)
{
    struct chat_request adapted = *request;
    json_t *folded = NULL;
    bool has_later = false;
    for (size_t i = 1; i < json_array_size(request->messages); i++)
        has_later |= is_text_of(request->messages, i, "system");
    bool loses_first = is_text_of(request->messages, 0, "system") && loses_system(chat, 0);
    if (loses_first || (has_later && loses_system(chat, 2))) {
        adapted.messages = folded = fold_system(request->messages, !loses_first);
        if (!folded)
            return FAIL_MEMORY(error, ACTION);
    }
    clinfer_status status = chat_template_render(chat, &adapted, bos, eos, prompt, error);
    json_decref(folded);
    return status;
}

struct encode_options chat_encoding(const struct marked_bytes *prompt)
{
    return (struct encode_options){
        .add_bos = true, .parse_special = true, .from_message = prompt->from_message.data};
}
