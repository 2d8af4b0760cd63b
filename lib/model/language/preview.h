/* Whether a model could be loaded, judged before its weights are here. */
#pragma once

#include "base/error.h"

#include <stdbool.h>
#include <stddef.h>

struct model_uses {
    bool language, speech, encoder, translation;
};

/* `data` is a config.json, or the start of a GGUF file, which errors call `name`. Fails only with
 * CLINFER_ERROR_UNSUPPORTED, where none of the `uses` could load the model: damage is left for
 * loading to find. Sets `*wants_more` if more of the file could change the answer. */
clinfer_status model_preview(const char *name, const void *data, size_t size,
                             struct model_uses uses, bool *wants_more, clinfer_error *error);
