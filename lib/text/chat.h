/* Chat templates: messages to a prompt, as transformers' apply_chat_template renders it. */
#pragma once

#include "text/jinja/jinja.h"
#include "text/marked.h"
#include "text/tokenizer.h"

#include <time.h>

/* `source` is Jinja, Ollama's Go, or a built-in's name. `origin` is what errors call it. */
clinfer_status chat_template_create(struct text_view source, const char *origin,
                                    struct jinja_template **chat, clinfer_error *error);

/* The "chat_template" of tokenizer_config.json (the default one of a list), or empty. */
struct text_view chat_template_in_config(const json_t *config);

struct chat_request {
    const json_t *messages;  /* [{"role": "user", "content": "..."}, ...] */
    const json_t *tools;     /* or NULL */
    const json_t *variables; /* an object such as {"enable_thinking": false}, or NULL */
    bool add_generation_prompt;
    time_t now;        /* for strftime_now; 0 is the present */
    size_t max_memory; /* for rendering; 0 is JINJA_MAX_MEMORY_BYTES */
};

/* Replaces `prompt`. A template's raise_exception is an input error that carries its message. */
clinfer_status chat_template_render(const struct jinja_template *chat,
                                    const struct chat_request *request, struct text_view bos,
                                    struct text_view eos, struct marked_bytes *prompt,
                                    clinfer_error *error);

/* The same, but where the template refuses or drops a system message, its text joins the leading
 * one or the user's messages beside it instead. */
clinfer_status chat_template_render_whole(const struct jinja_template *chat,
                                          const struct chat_request *request, struct text_view bos,
                                          struct text_view eos, struct marked_bytes *prompt,
                                          clinfer_error *error);

/* How to tokenize it. Control tokens come from the template alone, never from a message, and tags
 * such as <think> also from the assistant's messages. BOS comes first, once, if the model asks for
 * it. */
struct encode_options chat_encoding(const struct marked_bytes *prompt);
