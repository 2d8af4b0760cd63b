/* Fill-in-the-middle prompts, for models that have tokens for them. */
#pragma once

#include "base/path.h"
#include "cli/serve/routes/completion.h"

struct infill {
    const char *field; /* to blame if the model has no such tokens */
    const char *prefix, *suffix;
    const char *middle;  /* how it starts, which is put after the prefix; or NULL */
    const json_t *files; /* a list of {"filename", "text"} that go first; or NULL */
};

/* Such a prompt as a template of Ollama's; empty if the model has no tokens for it. */
struct path infill_template(const clinfer_model *model);
/* After the token limit and the stops are set. What does not fit is cut far from the middle. */
void infill_add_prompt(struct completion *completion, const struct infill *infill);
