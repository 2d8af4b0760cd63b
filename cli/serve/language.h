/* The language model. Only its decoder is unloaded, so any thread may tokenize at any time. */
#pragma once

#include "cli/input.h"
#include "cli/serve/resident.h"

struct language {
    struct resident resident;
    struct runner *runner;
    struct text template_file;
    const char *chat_template;
    size_t context, slots; /* as settled by the first load */
};

/* Reads the model, and opens no device. language_close in any case. */
int language_open(struct language *language, const struct serve_settings *settings,
                  struct runner *runner, const struct usage *usage);
int language_start(struct language *language);
void language_close(struct language *language);

/* `variables` is JSON, or NULL for the server's own. */
clinfer_status language_tokenize_chat(const struct language *language,
                                      const clinfer_message *messages, size_t count,
                                      const char *variables, clinfer_tokens *tokens,
                                      clinfer_error *error);
