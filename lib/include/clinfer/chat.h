/* The assistant's turn in a chat: its prompt, and its reply taken apart into reasoning, content and
 * tool calls, in whatever syntax the template's family of models writes them.
 *
 *     clinfer_turn_create(model, &chat, &prompt, &turn, &error);
 *     clinfer_reply_create(turn, &reply, &error);
 *     for each token:  clinfer_reply_add(reply, state->piece, state->piece_size, token, &error);
 *     then:            clinfer_reply_end(reply, "", 0, -1, &error);
 *
 * Threads may share a turn. One thread at a time may use a reply.
 */
#ifndef CLINFER_CHAT_H
#define CLINFER_CHAT_H

#include <clinfer/grammar.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct clinfer_turn clinfer_turn;
typedef struct clinfer_reply clinfer_reply;

/* Fills `prompt` as clinfer_model_tokenize_chat does. */
CLINFER_API clinfer_status clinfer_turn_create(const clinfer_model *model, const clinfer_chat *chat,
                                               clinfer_tokens *prompt, clinfer_turn **turn,
                                               clinfer_error *error);
/* The grammar for the turn's generations, which lets the model reason first. Then come valid calls,
 * if the chat requires a tool; else an answer as `options` describe it, or valid calls. With
 * neither, any text may come, and then valid calls; or it is NULL, if no tool is "strict". Call
 * this before clinfer_reply_create. */
CLINFER_API clinfer_status clinfer_turn_constrain(clinfer_turn *turn,
                                                  const clinfer_grammar_options *options,
                                                  clinfer_grammar **grammar, clinfer_error *error);
/* The prompt as the template wrote it. It is terminated, and lives as long as the turn. */
CLINFER_API const char *clinfer_turn_text(const clinfer_turn *turn, size_t *size);
/* Whether the prompt ends within a message. If so, set the generation's `continues_text`. */
CLINFER_API bool clinfer_turn_continues(const clinfer_turn *turn);
/* After its replies, and before the model. */
CLINFER_API void clinfer_turn_free(clinfer_turn *turn);

/* The library allocates it, and may add members at its end. */
typedef struct clinfer_tool_call {
    const char *name;      /* one of the chat's tools */
    const char *arguments; /* a JSON object */
    bool unfinished;       /* so the arguments are only the start of one */
} clinfer_tool_call;

/* The library allocates it, and may add members at its end. Each call updates it in place. */
typedef struct clinfer_reply_state {
    const char *reasoning, *content; /* so far; terminated */
    size_t reasoning_size, content_size;
    size_t reasoning_added, content_added; /* bytes at their ends that the last call added */
    /* They come with clinfer_reply_end. What is then no whole call becomes content. */
    const clinfer_tool_call *const *calls;
    size_t call_count;
    /* For streams: the same calls as they are written, of which only the last grows. One that
     * turns out to be cut short or malformed stays here, unfinished. */
    const clinfer_tool_call *const *begun;
    size_t begun_count;
} clinfer_reply_state;

CLINFER_API clinfer_status clinfer_reply_create(const clinfer_turn *turn, clinfer_reply **reply,
                                                clinfer_error *error);
/* `text` is what `token` added to the answer. Many markers are control tokens, which add none.
 * `token` is -1 for text from elsewhere, in which they are spelled out. */
CLINFER_API clinfer_status clinfer_reply_add(clinfer_reply *reply, const char *text, size_t size,
                                             int32_t token, clinfer_error *error);
/* The same for the last piece, which may be empty. It also gives out what was held back. */
CLINFER_API clinfer_status clinfer_reply_end(clinfer_reply *reply, const char *text, size_t size,
                                             int32_t token, clinfer_error *error);
/* Lives as long as the reply. */
CLINFER_API const clinfer_reply_state *clinfer_reply_get_state(const clinfer_reply *reply);
CLINFER_API void clinfer_reply_free(clinfer_reply *reply);

#ifdef __cplusplus
}
#endif

#endif
