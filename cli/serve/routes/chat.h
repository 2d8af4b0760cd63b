/* A chat, which each API's request is translated to. Problems go to the exchange's refusal. */
#pragma once

#include "cli/serve/routes/completion.h"

#define MAX_MESSAGES 4096

struct chat {
    /* As in clinfer_chat. completion_add_chat takes both lists over. */
    json_t *messages, *tools;
    const char *effort, *required_tool;
    bool continue_last, one_call;

    json_t *variables;   /* over the server's; or NULL */
    bool seldom_reasons; /* the API's default is off, as under --reasoning-budget 0 */
    bool drops_turns;    /* the oldest, if the chat is too long */
    bool no_call;        /* the choice of tool is none */
};

/* With empty lists. */
struct chat chat_create(void);
/* Adds to a list of a chat or a message, and takes `item` over. False after refusing. */
bool chat_append(struct completion *completion, json_t *list, json_t *item);
/* OpenAI's tool_choice, in the form of either of its APIs, and parallel_tool_calls. After the tools
 * are read, since it may allow only some: by their function's name, or their own "name" or
 * "namespace". */
void chat_read_tool_choice(struct chat *chat, struct fields *fields);
/* From a flag, or a word such as "none" or "high", if there is that field. */
void chat_read_effort(struct chat *chat, struct fields *fields, const char *name);
/* Makes the prompt, and the replies that will be read. */
void completion_add_chat(struct completion *completion, struct chat *chat);

const clinfer_reply_state *chat_reply(const struct completion *completion, size_t answer);
/* What the latest token added, or NULL. */
json_t *chat_new_reasoning(const clinfer_reply_state *reply);
json_t *chat_new_content(const clinfer_reply_state *reply);
/* What a stream has not yet told of a call's arguments. */
struct call_piece {
    const clinfer_tool_call *call;
    size_t index;
    bool is_first;
    const char *text;
};

/* False once all is told. */
bool chat_next_call_piece(struct completion *completion, size_t answer, struct call_piece *piece);
json_t *chat_arguments_json(const clinfer_tool_call *call);
json_t *chat_call_id(const struct completion *completion, const char *prefix, size_t answer,
                     size_t index);
