#include "model/whisper/placing.h"

#include "base/memory.h"
#include "model/layers/rows.h"

/* Beyond these a CPU gains nothing. */
#define HOST_SLOTS 8
#define HOST_CACHE_BYTES (2 * GIB)

const char *const whisper_compute_names[WHISPER_COMPUTE_COUNT] = {"auto", "exact", "float16",
                                                                  "int8"};

/* Nothing is ever widened, and quantised matrices stay as they are. */
static enum type type_for(const struct whisper *model, size_t index, enum whisper_compute compute)
{
    const struct tensor *stored = &weights_part(&model->weights, index)->weight;
    if (stored->shape.rank != 2 || type_is_quantised(stored->type) ||
        index % PART_COUNT == PART_POSITIONS)
        return stored->type;
    if (compute == WHISPER_COMPUTE_INT8 &&
        tensor_width(stored) % type_traits(TYPE_Q8_0)->block_values == 0)
        return TYPE_Q8_0;
    return compute == WHISPER_COMPUTE_FLOAT16 && stored->type == TYPE_F32 ? TYPE_F16 : stored->type;
}

/* An upper estimate of the temporaries of the encoder, the decoder and the aligner together. */
static size_t scratch_bytes(const struct whisper_network *network)
{
    const struct whisper_config *config = network->config;
    size_t inner = size_max(network->model->encoder.feed_width, network->model->decoder.feed_width);
    size_t aligned = config->text_context / 2;
    size_t beams = network->decoder.size.slots * network->decoder.size.width;
    size_t rows = config->audio_context + WHISPER_PLANNED_ROWS + aligned + beams;
    size_t scores =
        (network->model->alignment_head_count * aligned + config->width) * config->audio_context;
    size_t logits = (2 * beams + 8) * config->vocabulary_size;
    return (rows * (2 * inner + 6 * config->width) + scores + logits) * sizeof(float);
}

static void size_caches(struct whisper_network *network, size_t slots, size_t beams)
{
    const struct whisper_config *config = network->config;
    beam_decoder_init(&network->decoder, &network->model->decoder, &network->weights,
                      whisper_decoder_block(network->model),
                      (struct beam_size){.slots = slots,
                                         .width = beams,
                                         .source_length = config->audio_context,
                                         .context = config->text_context,
                                         .answer_length = config->text_context / 2,
                                         .vocabulary = config->vocabulary_size});
}

/* After placing one window. More take half of what that left on a device, so they move no layer
 * and leave room for a desktop. */
static void widen_batch(struct whisper_network *network, struct scheduler *scheduler, size_t slots)
{
    struct share shares[MAX_BACKENDS];
    size_t count = weights_shares(&network->weights, scheduler, shares);
    size_t beams = network->decoder.size.width, scratch = scratch_bytes(network);
    size_caches(network, 2, beams);
    scratch = scratch_bytes(network) - scratch;
    for (const struct share *share = shares; share < shares + count; share++) {
        bool on_host = backend_is_cpu(share->backend);
        size_t room = on_host ? size_min(memory_available("") / 4, HOST_CACHE_BYTES)
                              : scheduler_spare(scheduler, share->backend) / 2;
        slots = size_min(slots, 1 + room / (share->cache_bytes + scratch));
        slots = on_host && share->cache_bytes ? size_min(slots, HOST_SLOTS) : slots;
    }
    do
        size_caches(network, slots, beams);
    while (!weights_reserve(&network->weights, scheduler, scratch_bytes(network)) && (slots /= 2));
}

/* Counts the layers that are left on the CPU. */
static clinfer_status place_as(struct whisper_network *network, struct scheduler *scheduler,
                               enum whisper_compute compute, size_t *on_host, clinfer_error *error)
{
    const struct weights *weights = &network->weights;
    for (size_t index = 0; index < weights->count * PART_COUNT; index++)
        weights_part(weights, index)->weight.type = type_for(network->model, index, compute);
    clinfer_status status = weights_place(weights, scheduler, scratch_bytes(network), error);
    *on_host = weights_host_share(weights, scheduler).blocks[BLOCK_LAYER];
    return status;
}

clinfer_status whisper_place(struct whisper_network *network, struct scheduler *scheduler,
                             size_t most_slots, size_t beams, enum whisper_compute *compute,
                             const struct logger *logger, clinfer_error *error)
{
    size_caches(network, 1, beams);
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
    if (status == CLINFER_OK && most_slots > 1)
        widen_batch(network, scheduler, most_slots);
    return status;
}

clinfer_status whisper_convert(struct whisper_network *network, struct threads *threads,
                               struct arena *arena, clinfer_error *error)
{
    const struct whisper *model = network->model;
    clinfer_status status = CLINFER_OK;
    for (size_t index = 0; index < model->weights.count * PART_COUNT && status == CLINFER_OK;
         index++) {
        const struct tensor *stored = &weights_part(&model->weights, index)->weight;
        struct tensor *weight = &weights_part(&network->weights, index)->weight;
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
    return status;
}

void whisper_describe(const struct whisper_network *network, const struct scheduler *scheduler,
                      struct bytes *text)
{
    struct share shares[MAX_BACKENDS];
    size_t count = weights_shares(&network->weights, scheduler, shares);
    for (const struct share *share = shares; share < shares + count; share++) {
        bytes_printf(text, "%s (%s): %zu layers of the encoder, %zu of the decoder\n",
                     share->backend->name, share->backend->platform,
                     share->blocks[BLOCK_LAYER] - share->cached_layers, share->cached_layers);
        share_describe_memory(share, scratch_bytes(network), text);
    }
}
