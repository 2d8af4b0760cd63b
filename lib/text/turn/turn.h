/* The prompt for the assistant's next turn, and how its reply is to be read. */
#pragma once

#include "text/chat.h"
#include "text/turn/reply.h"

struct turn_request {
    struct text_view source; /* of the template, as for chat_template_create */
    const char *origin;
    json_t *messages, *tools; /* as conversation.h gives them; `tools` may be NULL */
    const json_t *variables;
    const char *effort; /* "none", "default", or a template's own word; or NULL */
    bool continues;     /* a last message of the assistant's */
    size_t max_memory;
};

/* Sets what the prompt settles of `rules`; the caller releases its `tools`, and the prompt, in any
 * case.
 */
clinfer_status turn_render(const struct turn_request *request, struct text_view bos,
                           struct text_view eos, struct marked_bytes *prompt,
                           struct reply_rules *rules, clinfer_error *error);
