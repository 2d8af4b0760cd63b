/* The inside of a model, for the rest of this folder. */
#pragma once

#include "model/language/model.h"
#include "model/language/weights.h"

struct model {
    struct checkpoint checkpoint;
    struct tokenizer *tokenizer;
    struct config config;
    struct weights weights;
    struct arena arena;
    struct model_info info;
};
