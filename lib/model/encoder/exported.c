#include "model/encoder/exported.h"

#include <stdlib.h>

enum role {
    ROLE_PIXELS,
    ROLE_IDS,
    ROLE_MASK,
    ROLE_SEGMENTS,
    ROLE_COUNT,
};

static enum role role_of(const clinfer_network_info *info, size_t input)
{
    static const char *const names[] = {"pixel_values", "input_ids", "attention_mask",
                                        "token_type_ids"};
    for (enum role role = ROLE_PIXELS; role < ROLE_COUNT; role++) {
        if (strcmp(info->inputs[input].name, names[role]) == 0)
            return role;
    }
    if (info->input_count == 1)
        return info->inputs[0].element == CLINFER_FLOAT32 ? ROLE_PIXELS : ROLE_IDS;
    return ROLE_COUNT;
}

clinfer_status exported_load(const char *path, struct exported *exported, bool *takes_images,
                             clinfer_error *error)
{
    exported->path = path;
    clinfer_status status = onnx_model_load(path, &exported->model, error);
    if (status != CLINFER_OK)
        return status;
    const clinfer_network_info *info = onnx_model_info(exported->model);
    unsigned roles = 0;
    for (size_t i = 0; i < info->input_count; i++) {
        const clinfer_array *input = &info->inputs[i];
        enum role role = role_of(info, i);
        roles |= roles >> role & 1 ? 1U << ROLE_COUNT : 1U << role;
        exported->takes_one |= input->rank > 0 && input->sizes[0] > 0;
        if (role == ROLE_IDS && input->rank == 2 && input->sizes[1] > 0)
            exported->fixed_length = (size_t)input->sizes[1];
    }
    exported->takes_types = roles >> ROLE_SEGMENTS & 1;
    *takes_images = roles == 1U << ROLE_PIXELS;
    if (!*takes_images && (roles & ~(1U << ROLE_MASK | 1U << ROLE_SEGMENTS)) != 1U << ROLE_IDS)
        return FAIL(error, CLINFER_ERROR_UNSUPPORTED, path,
                    "an encoder takes pixel_values, or input_ids and perhaps attention_mask and "
                    "token_type_ids; this model takes something else");
    if (*takes_images || roles >> ROLE_MASK & 1)
        return CLINFER_OK;
    /* Without a mask, padding would change the results. */
    exported->takes_one = true;
    return exported->fixed_length ? FAIL(error, CLINFER_ERROR_UNSUPPORTED, path,
                                         "it takes texts of one length, and no attention_mask")
                                  : CLINFER_OK;
}

/* The first of `names`, which ends in NULL, that the model has; or else its first output. */
static size_t find_output(const clinfer_network_info *info, const char *const *names)
{
    for (; *names; names++) {
        for (size_t i = 0; i < info->output_count; i++) {
            if (strcmp(info->outputs[i].name, *names) == 0)
                return i;
        }
    }
    return 0;
}

/* An image's feature maps have their channels first. */
static int64_t width_of(const clinfer_array *output)
{
    return output->rank < 2 ? -1 : output->sizes[output->rank == 3 ? 2 : 1];
}

static int64_t configured_width(const json_t *config)
{
    const json_t *stages = json_object_get(config, "hidden_sizes");
    const json_t *width = json_object_get(config, "hidden_size");
    width = width ? width : json_object_get(config, "dim");
    return json_integer_value(width ? width : json_array_get(stages, json_array_size(stages) - 1));
}

static clinfer_status match_answers(struct exported *exported, clinfer_error *error)
{
    const clinfer_network_info *network = onnx_model_info(exported->model);
    exported->output = find_output(network, (const char *const[]){"start_logits", NULL});
    exported->end_output = find_output(network, (const char *const[]){"end_logits", NULL});
    if (exported->output == exported->end_output)
        return FAIL(error, CLINFER_ERROR_INPUT, exported->path,
                    "an answer needs the outputs start_logits and end_logits");
    exported->joined = calloc(MAX_TEXT_TOKENS, 2 * sizeof *exported->joined);
    return exported->joined ? CLINFER_OK : FAIL_MEMORY(error, exported->path);
}

clinfer_status exported_match(struct exported *exported, const struct checkpoint *folder,
                              struct description *description, clinfer_error *error)
{
    static const char *const for_labels[] = {"logits", NULL};
    static const char *const for_tokens[] = {"last_hidden_state", "token_embeddings", NULL};
    static const char *const for_maps[] = {"pooler_output", NULL};
    const clinfer_network_info *network = onnx_model_info(exported->model);
    clinfer_encoder_info *info = &description->info;
    if (!network->output_count)
        return FAIL(error, CLINFER_ERROR_INPUT, exported->path, "it has no output");
    if (exported->fixed_length == 1 || exported->fixed_length > MAX_TEXT_TOKENS)
        return FAIL(error, CLINFER_ERROR_UNSUPPORTED, exported->path,
                    "its texts must have from 2 to %d tokens", MAX_TEXT_TOKENS);
    if (exported->fixed_length)
        info->max_tokens = size_min(info->max_tokens, exported->fixed_length);
    if (exported->takes_types && !json_object_get(folder->metadata, "type_vocab_size"))
        description->has_token_types = !description->tokenizer.doubles_separator;
    if (description->task == CLINFER_ENCODER_ANSWER)
        return match_answers(exported, error);
    exported->output = find_output(network, info->labels ? for_labels : for_tokens);
    if (info->labels)
        return CLINFER_OK;
    if (network->outputs[exported->output].rank == 4)
        exported->output = find_output(network, for_maps);
    const clinfer_array *output = &network->outputs[exported->output];
    if (strcmp(output->name, "logits") == 0) {
        error_set(error, CLINFER_ERROR_INPUT, exported->path, "it gives logits, not embeddings");
        error_hint(error, "use clinfer classify, or embed with the model's safetensors");
        return CLINFER_ERROR_INPUT;
    }
    int64_t width = width_of(output) > 0 ? width_of(output) : configured_width(folder->metadata);
    if (width < 1 || width > (int64_t)MAX_RESULT_WIDTH)
        return FAIL(error, CLINFER_ERROR_INPUT, exported->path,
                    "neither it nor config.json gives its embeddings a size from 1 to %zu",
                    MAX_RESULT_WIDTH);
    info->width = (size_t)width;
    return CLINFER_OK;
}

static bool has_features(const clinfer_array *output, const struct description *description,
                         const struct encoder_batch *batch, size_t *tokens)
{
    const clinfer_encoder_info *info = &description->info;
    *tokens = output->rank == 3 ? (size_t)output->sizes[1] : 1;
    for (int32_t axis = 2; output->rank != 3 && axis < output->rank; axis++) {
        if (output->sizes[axis] != 1)
            return false;
    }
    return output->element == CLINFER_FLOAT32 && width_of(output) == (int64_t)info->width &&
           output->sizes[0] == (int64_t)batch->count && *tokens &&
           (description->pooling == POOLING_NONE
                ? *tokens == batch->length
                : *tokens == 1 ||
                      (!info->labels && (info->takes_images || *tokens == batch->length)));
}

static clinfer_status join_answers(struct exported *exported, const clinfer_array *outputs,
                                   const struct encoder_batch *batch, struct features *features,
                                   clinfer_error *error)
{
    for (size_t side = 0; side < 2; side++) {
        const clinfer_array *output = &outputs[side ? exported->end_output : exported->output];
        if (output->element != CLINFER_FLOAT32 || output->rank != 2 ||
            output->sizes[0] != (int64_t)batch->count || output->sizes[1] != (int64_t)batch->length)
            return FAIL(error, CLINFER_ERROR_INPUT, exported->path,
                        "its output %.80s does not hold a float32 score for each token",
                        output->name);
        for (size_t i = 0; i < batch->count * batch->length; i++)
            exported->joined[2 * i + side] = ((const float *)output->data)[i];
    }
    *features = (struct features){exported->joined, batch->length};
    return CLINFER_OK;
}

clinfer_status exported_run(struct exported *exported, const struct description *description,
                            const struct encoder_batch *batch, struct features *features,
                            clinfer_error *error)
{
    for (size_t i = 0; i < batch->count * batch->length; i++)
        exported->mask[i] = (int32_t)(i % batch->length) < batch->lengths[i / batch->length];
    int64_t count = (int64_t)batch->count, length = (int64_t)batch->length;
    struct extent size = description->preprocess.result;
    const clinfer_array by_role[] = {
        {NULL,
         batch->pixels,
         CLINFER_FLOAT32,
         4,
         {count, CHANNELS, (int64_t)size.height, (int64_t)size.width}},
        {NULL, batch->ids, CLINFER_INT32, 2, {count, length}},
        {NULL, exported->mask, CLINFER_INT32, 2, {count, length}},
        {NULL, batch->types, CLINFER_INT32, 2, {count, length}},
    };
    const clinfer_network_info *network = onnx_model_info(exported->model);
    clinfer_array inputs[ROLE_COUNT];
    for (size_t i = 0; i < network->input_count; i++)
        inputs[i] = by_role[role_of(network, i) % ROLE_COUNT];
    const clinfer_array *outputs;
    clinfer_status status =
        onnx_session_run(exported->session, inputs, network->input_count, &outputs, error);
    if (status != CLINFER_OK)
        return status;
    if (exported->joined)
        return join_answers(exported, outputs, batch, features, error);
    const clinfer_array *output = &outputs[exported->output];
    features->values = output->data;
    if (has_features(output, description, batch, &features->tokens))
        return CLINFER_OK;
    return FAIL(error, CLINFER_ERROR_INPUT, exported->path,
                "its output %.80s does not hold %zu float32 %s for each input, as config.json says",
                output->name, description->info.width,
                description->info.labels ? "scores" : "features");
}
