#include "model/language/loaded.h"

static enum type main_type(const struct model *model)
{
    size_t values[TYPE_COUNT] = {0};
    enum type most = TYPE_NONE;
    /* Of the layers only. */
    for (size_t index = PART_COUNT; index < (model->weights.count - 1) * PART_COUNT; index++) {
        const struct tensor *weight = &weights_part(&model->weights, index)->weight;
        if (!tensor_exists(weight) || !type_is_quantised(weight->type))
            continue;
        values[weight->type] += shape_count(&weight->shape);
        most = values[weight->type] > values[most] ? weight->type : most;
    }
    return most;
}

struct layer_outline model_outline(const struct model *model)
{
    const struct config *config = &model->config;
    return (struct layer_outline){
        .type = main_type(model),
        .width = config->width,
        .feed_width = config->experts ? config->expert_width : config->feed_width,
        .heads_per_key = config->heads / config->key_heads,
        .key_heads = config->key_heads,
        .head_size = config->head_size,
    };
}
