/* The inside of a model, for the rest of this folder. */
#pragma once

#include "model/language/config.h"
#include "model/language/model.h"
#include "model/layers/weights.h"

struct model {
    struct checkpoint checkpoint;
    struct tokenizer *tokenizer;
    struct config config;
    struct weights weights;
    struct arena arena;
    struct model_info info;
};

/* Every tensor in the checkpoint must be used, or be known not to matter. `quantize` may be
 * TYPE_NONE. */
clinfer_status model_load_weights(struct model *model, enum type quantize, clinfer_error *error);
