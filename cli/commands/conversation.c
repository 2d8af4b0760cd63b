#include "cli/commands/conversation.h"

#include "cli/support/report.h"

#include <stdlib.h>
#include <string.h>

enum {
    MESSAGES_IN_TURN = 2,
};

int conversation_add(struct conversation *conversation, const char *role, const char *content)
{
    bool has_room = array_reserve(&conversation->messages, &conversation->capacity,
                                  conversation->count + 1, sizeof(clinfer_message));
    char *copy = has_room ? strdup(content) : NULL;
    if (!copy)
        return report_no_memory();
    conversation->messages[conversation->count++] = (clinfer_message){role, copy};
    return EXIT_DONE;
}

static size_t first_turn(const struct conversation *conversation)
{
    return conversation->settings->system ? 1 : 0;
}

static void remove_messages(struct conversation *conversation, size_t first, size_t count)
{
    if (!count)
        return;
    clinfer_message *removed = conversation->messages + first;
    for (size_t i = 0; i < count; i++)
        free((char *)removed[i].content);
    conversation->count -= count;
    memmove(removed, removed + count, (conversation->count - first) * sizeof *removed);
}

void conversation_remove_last(struct conversation *conversation)
{
    remove_messages(conversation, conversation->count - 1, 1);
}

void conversation_clear(struct conversation *conversation)
{
    size_t first = first_turn(conversation);
    remove_messages(conversation, first, conversation->count - first);
}

void conversation_free(struct conversation *conversation)
{
    remove_messages(conversation, 0, conversation->count);
    free(conversation->messages);
    clinfer_tokens_free(&conversation->prompt);
}

static int tokenize(struct conversation *conversation)
{
    return answer_tokenize_chat(conversation->settings, conversation->runner,
                                conversation->messages, conversation->count, &conversation->prompt);
}

bool conversation_has_earlier_turns(const struct conversation *conversation)
{
    return conversation->count > first_turn(conversation) + MESSAGES_IN_TURN;
}

int conversation_fit(struct conversation *conversation, size_t limit, size_t goal)
{
    int status = tokenize(conversation);
    if (conversation->prompt.count <= limit)
        return status;
    size_t dropped = 0;
    while (!status && conversation->prompt.count > goal &&
           conversation_has_earlier_turns(conversation)) {
        remove_messages(conversation, first_turn(conversation), MESSAGES_IN_TURN);
        dropped++;
        status = tokenize(conversation);
    }
    if (dropped == 1)
        report_note("the context is full, so the oldest turn was dropped");
    else if (dropped)
        report_note("the context is full, so the %zu oldest turns were dropped", dropped);
    return status;
}
