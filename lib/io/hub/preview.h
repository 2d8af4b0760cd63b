/* Refuses a model that cannot run while little of it has been downloaded. */
#pragma once

#include "io/hub/names.h"

#include <clinfer/status.h>

/* Set `model` and `file`, and zero the rest. */
struct preview {
    const struct hub_name *model;
    const char *file; /* its config.json, or its first GGUF file */
    size_t seen;
    bool done;
    clinfer_status status;
    clinfer_error error;
};

/* Looks at what `descriptor` holds so far: at once, or else only if that has grown by half. */
void preview_update(struct preview *preview, int descriptor, bool at_once);
/* Takes a last look, and reports a refusal. */
int preview_finish(struct preview *preview, int descriptor);
