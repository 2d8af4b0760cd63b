#include "model/whisper/placing.h"

#include "model/layers/rows.h"

#define MAX_BLOCKS (2 * WHISPER_MAX_LAYERS + 3)

const char *const whisper_compute_names[WHISPER_COMPUTE_COUNT] = {"auto", "exact", "float16",
                                                                  "int8"};

/* Nothing is ever widened, and quantised matrices stay as they are. */
static enum type type_for(const struct whisper *model, size_t index, enum whisper_compute compute)
{
    const struct tensor *stored = &model->parameters[index].weight;
    if (stored->shape.rank != 2 || type_is_quantised(stored->type) ||
        index == WHISPER_AUDIO_POSITIONS || index == WHISPER_TEXT_POSITIONS)
        return stored->type;
    if (compute == WHISPER_COMPUTE_INT8 &&
        tensor_width(stored) % type_traits(TYPE_Q8_0)->block_values == 0)
        return TYPE_Q8_0;
    return compute == WHISPER_COMPUTE_FLOAT16 && stored->type == TYPE_F32 ? TYPE_F16 : stored->type;
}

static size_t block_of_parameter(const struct whisper_config *config, size_t index)
{
    if (index >= WHISPER_GLOBAL_COUNT)
        return whisper_block_of_layer(config, (index - WHISPER_GLOBAL_COUNT) / WHISPER_PART_COUNT);
    if (index == WHISPER_ENCODER_NORM)
        return whisper_block_of_layer(config, config->encoder_layers - 1);
    if (index == WHISPER_EMBEDDING || index == WHISPER_TEXT_POSITIONS)
        return whisper_block_of_embedding(config);
    return index < WHISPER_ENCODER_NORM ? 0 : whisper_block_of_head(config);
}

/* Returns their number. */
static size_t list_blocks(const struct whisper_network *network, const struct scheduler *scheduler,
                          struct block blocks[static MAX_BLOCKS])
{
    const struct whisper_config *config = network->config;
    size_t embedding = whisper_block_of_embedding(config), head = whisper_block_of_head(config);
    for (size_t index = 0; index < head; index++)
        blocks[index] = (struct block){.kind = index == 0 || index == embedding ? BLOCK_EMBEDDING
                                                                                : BLOCK_LAYER};
    blocks[head] = (struct block){.kind = BLOCK_HEAD};
    for (size_t index = 0; index < network->model->parameter_count; index++)
        blocks[block_of_parameter(config, index)].weight_bytes +=
            parameter_bytes(scheduler, &network->parameters[index]);
    for (size_t layer = 0; layer < config->decoder_layers; layer++) {
        const struct whisper_caches *caches = &network->caches[layer];
        blocks[embedding + 1 + layer].state_bytes =
            2 * (tensor_bytes(&caches->own.keys) + tensor_bytes(&caches->audio.keys));
    }
    /* A tied embedding goes where the head goes, so the head pays for it. */
    blocks[embedding].tied = !tensor_exists(&network->parameters[WHISPER_HEAD].weight);
    blocks[head].weight_bytes += blocks[embedding].tied ? blocks[embedding].weight_bytes : 0;
    return head + 1;
}

/* An upper estimate of the temporaries of the encoder, the decoder and the aligner together. */
static size_t scratch_bytes(const struct whisper_network *network)
{
    const struct whisper_config *config = network->config;
    size_t inner = 0;
    for (size_t layer = 0; layer <= config->encoder_layers; layer += config->encoder_layers)
        inner = size_max(
            inner,
            tensor_rows(&network->parameters[whisper_layer_start(layer) + WHISPER_FEED_UP].weight));
    size_t aligned = config->text_context / 2;
    size_t rows = config->audio_context + WHISPER_PLANNED_ROWS + aligned;
    size_t scores =
        (network->model->alignment_head_count * aligned + config->width) * config->audio_context;
    size_t logits = (2 * network->beams + 8) * config->vocabulary_size;
    return (rows * (2 * inner + 6 * config->width) + scores + logits) * sizeof(float);
}

/* Counts the layers that are left on the CPU. */
static clinfer_status place_as(struct whisper_network *network, struct scheduler *scheduler,
                               enum whisper_compute compute, size_t *on_host, clinfer_error *error)
{
    for (size_t index = 0; index < network->model->parameter_count; index++)
        network->parameters[index].weight.type = type_for(network->model, index, compute);
    struct block blocks[MAX_BLOCKS];
    size_t count = list_blocks(network, scheduler, blocks);
    clinfer_status status =
        scheduler_place(scheduler, blocks, count, scratch_bytes(network), error);
    *on_host = 0;
    for (size_t index = 0; index < count && status == CLINFER_OK; index++)
        *on_host += blocks[index].kind == BLOCK_LAYER &&
                    backend_is_cpu(scheduler_backend_of(scheduler, index));
    return status;
}

clinfer_status whisper_place(struct whisper_network *network, struct scheduler *scheduler,
                             enum whisper_compute *compute, const struct logger *logger,
                             clinfer_error *error)
{
    bool chooses = *compute == WHISPER_COMPUTE_AUTO;
    size_t on_host, layers = network->config->encoder_layers + network->config->decoder_layers;
    *compute = chooses ? WHISPER_COMPUTE_FLOAT16 : *compute;
    clinfer_status status = place_as(network, scheduler, *compute, &on_host, error);
    if (status == CLINFER_OK && chooses && on_host > 0) {
        *compute = WHISPER_COMPUTE_INT8;
        status = place_as(network, scheduler, *compute, &on_host, error);
        if (status == CLINFER_OK && on_host < layers)
            log_info(logger,
                     "computing in int8, as not all of the model is on the device in float16");
    }
    if (status == CLINFER_OK && on_host > 0 && on_host < layers)
        log_info(logger, "%zu of %zu layers run on the CPU", on_host, layers);
    return status;
}

clinfer_status whisper_convert(struct whisper_network *network, size_t thread_count,
                               struct arena *arena, clinfer_error *error)
{
    const struct whisper *model = network->model;
    struct threads *threads = NULL;
    clinfer_status status = threads_create(thread_count, &threads, error);
    for (size_t index = 0; index < model->parameter_count && status == CLINFER_OK; index++) {
        const struct tensor *stored = &model->parameters[index].weight;
        struct tensor *weight = &network->parameters[index].weight;
        if (weight->type == stored->type)
            continue;
        const struct row_source source = {
            .tensor = &(struct stored_tensor){.type = stored->type, .data = stored->data},
            .rows = tensor_rows(stored),
            .width = tensor_width(stored),
            .unmapped = !stored->mapped};
        void *data = arena_allocate(arena, tensor_bytes(weight), 1);
        if (data && rows_copy(threads, &source, rows_from(0, source.rows), weight->type, data))
            *weight = tensor_weight(weight->type, weight->shape, data, false);
        else
            status = FAIL_MEMORY(error, model->source.checkpoint.path);
    }
    threads_free(threads);
    return status;
}

static void describe_backend(const struct whisper_network *network,
                             const struct scheduler *scheduler, const struct block *blocks,
                             size_t first, struct bytes *text)
{
    const struct backend *backend = scheduler_backend_of(scheduler, first);
    size_t head = whisper_block_of_head(network->config), layers[2] = {0}, weights = 0, caches = 0;
    for (size_t index = first; index <= head; index++) {
        if (scheduler_backend_of(scheduler, index) != backend)
            continue;
        layers[index > whisper_block_of_embedding(network->config)] +=
            blocks[index].kind == BLOCK_LAYER;
        if (!blocks[index].tied || scheduler_backend_of(scheduler, head) != backend)
            weights += blocks[index].weight_bytes;
        caches += blocks[index].state_bytes;
    }
    bytes_printf(text, "%s (%s): %zu layers of the encoder, %zu of the decoder\n", backend->name,
                 backend->platform, layers[0], layers[1]);
    bytes_printf(text, "  weights %zu MiB + KV cache %zu MiB + scratch %zu MiB\n",
                 divide_up(weights, MIB), divide_up(caches, MIB),
                 divide_up(scratch_bytes(network) + backend->workspace, MIB));
}

void whisper_describe(const struct whisper_network *network, const struct scheduler *scheduler,
                      struct bytes *text)
{
    struct block blocks[MAX_BLOCKS];
    size_t count = list_blocks(network, scheduler, blocks);
    for (size_t index = 0; index < count; index++) {
        size_t first = 0;
        while (scheduler_backend_of(scheduler, first) != scheduler_backend_of(scheduler, index))
            first++;
        if (first == index)
            describe_backend(network, scheduler, blocks, first, text);
    }
}
