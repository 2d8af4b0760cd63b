/* The images of a chat. They come as data: the server fetches no address. */
#pragma once

#include "base/view.h"
#include "cli/serve/routes/completion.h"

/* Replaces each image part of the messages, in any API's form, by the part for its picture, which
 * the completion then holds. */
void pictures_read(struct completion *completion, json_t *messages);
void pictures_release(struct completion *completion);
/* A prompt as a string. Equal marks would tell a client that another has sent the same picture. */
json_t *pictures_hide_marks(const struct completion *completion, struct text_view prompt);
/* Ollama's `images` as parts before the `text`, which it takes over. With none, that itself. */
json_t *pictures_before_text(const json_t *images, json_t *text, struct refusal *refusal);
