/* A chat's messages: perhaps a system prompt, then the user's and the assistant's in turn. */
#pragma once

#include "cli/commands/answer.h"

struct conversation {
    const struct answer_settings *settings;
    const struct runner *runner;
    clinfer_message *messages; /* owns their contents */
    size_t count, capacity;
    clinfer_tokens prompt; /* after conversation_fit */
};

int conversation_add(struct conversation *conversation, const char *role, const char *content);
void conversation_remove_last(struct conversation *conversation);
/* Forgets all but the system prompt. */
void conversation_clear(struct conversation *conversation);
void conversation_free(struct conversation *conversation);

bool conversation_has_earlier_turns(const struct conversation *conversation);
/* Tokenizes the messages, the last of which is the user's. If they take more than `limit` tokens,
 * the oldest turns are dropped until they take `goal` or less, or none is left to drop. */
int conversation_fit(struct conversation *conversation, size_t limit, size_t goal);
