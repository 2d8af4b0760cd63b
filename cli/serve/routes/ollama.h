/* What Ollama's routes for models share. */
#pragma once

#include "cli/serve/routes/fields.h"

struct ollama_digest {
    char text[33];
};

/* Clients want a hash to tell things apart by. This one is of a text, and not of a file. */
struct ollama_digest ollama_digest(const char *text);
/* From "model", or the older "name". Refuses a request with neither. */
const char *ollama_read_name(struct fields *fields);
