/* What Ollama's routes for models share. */
#pragma once

#include "cli/serve/http/exchange.h"
#include "cli/serve/routes/fields.h"

struct ollama_digest {
    char text[33];
};

/* Clients want a hash to tell things apart by. This one is of a text, and not of a file. */
struct ollama_digest ollama_digest(const char *text);
/* From "model", or the older "name". Refuses a request with neither. */
const char *ollama_read_name(struct fields *fields);
/* Before a model is taken: notes a "keep_alive" of zero. True if the request asked for nothing
 * else, and has been answered or refused. */
bool ollama_answer_unloading(struct exchange *exchange, bool is_chat);
