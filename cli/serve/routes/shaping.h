/* What steers an answer's tokens: its format, and biases. Problems go to the exchange's refusal. */
#pragma once

#include "cli/serve/routes/completion.h"

/* An object with a type, as OpenAI's two APIs, Anthropic's and TGI's have it. */
void shaping_read_format(struct completion *completion, struct fields *fields, const char *name);
/* A JSON schema, or the word "json" for any object. */
void shaping_read_schema(struct completion *completion, struct fields *fields, const char *name);
/* response_format and logit_bias, and llama.cpp's grammar and json_schema. */
void shaping_read(struct completion *completion, struct fields *fields);

/* Makes the job's grammar. For a chat, before its replies are created. */
bool shaping_compile(struct completion *completion);
void shaping_release(struct shaping *shaping);
