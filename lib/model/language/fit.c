#include "model/language/fit.h"

#include "model/language/loaded.h"

#include <stdlib.h>
#include <unistd.h>

#define MAX_SEQUENCES 1024
#define MAX_SLOTS ((size_t)1 << 24) /* positions in all sequences together */
#define MAX_LOGIT_BYTES (64 * MIB)
#define SMALL_PLAN_ROWS 16 /* kept beside the largest plan, so that decoding stays planned */
#define LEAST_CONTEXT_FOR_SPEED 1024
#define LEAST_CONTEXT 256

/* What one backend holds. */
struct share {
    const struct backend *backend;
    bool embedding, head;
    size_t first_layer, layer_count;
    size_t expert_layer_count; /* layers whose experts are here */
    size_t weight_bytes, cache_bytes, scratch_bytes;
};

size_t fit_plan_bytes(const struct fit *fit, size_t rows, size_t logit_rows)
{
    const struct config *config = &fit->model->config;
    size_t attention = (2 * config->heads + 2 * config->key_heads) * config->head_size;
    size_t experts = config->experts_used * (3 * config->expert_width + config->width);
    size_t row = 4 * config->width + size_max(attention, size_max(3 * config->feed_width, experts));
    size_t logits = fit->model->info.vocabulary_size * (config->logit_cap > 0 ? 2 : 1);
    return (rows * row + logit_rows * logits) * sizeof(float);
}

static size_t scratch_bytes(const struct fit *fit)
{
    size_t bytes = fit->plan_bytes;
    for (size_t kind = 0; kind < ROPE_KIND_COUNT; kind++)
        bytes += fit->cache.context * fit->model->config.ropes[kind].pairs * 2 * sizeof(float);
    return bytes;
}

static size_t parts_bytes(const struct scheduler *devices, const struct layer *layer,
                          enum part first, enum part end)
{
    size_t bytes = 0;
    for (enum part part = first; part < end; part++)
        bytes += parameter_bytes(devices, &layer->parts[part]);
    return bytes;
}

static struct block describe_block(const struct fit *fit, size_t index, bool on_device)
{
    const struct scheduler *devices = on_device ? fit->scheduler : NULL;
    const struct config *config = &fit->model->config;
    const struct weights *weights = &fit->model->weights;
    bool tied = !tensor_exists(&weights->head.weight);
    if (index == 0)
        return (struct block){.kind = BLOCK_EMBEDDING,
                              .weight_bytes = parameter_bytes(devices, &weights->embedding) +
                                              parameter_bytes(devices, &weights->positions),
                              .tied = tied};
    /* A tied embedding goes where the head goes, so the head pays for all of it. */
    if (index == block_of_head(config))
        return (struct block){.kind = BLOCK_HEAD,
                              .weight_bytes = parameter_bytes(devices, &weights->output_norm) +
                                              (tied ? describe_block(fit, 0, on_device).weight_bytes
                                                    : parameter_bytes(devices, &weights->head))};
    size_t number = (index - 1) / (config->experts ? 2 : 1);
    const struct layer *layer = &weights->layers[number];
    if (index != block_of_layer(config, number))
        return (struct block){.kind = BLOCK_EXPERTS,
                              .weight_bytes =
                                  parts_bytes(devices, layer, PART_EXPERT_GATE, LAYER_PART_COUNT)};
    size_t values =
        fit->cache.sequences * fit->cache.context * config->key_heads * config->head_size;
    return (struct block){.kind = BLOCK_LAYER,
                          .weight_bytes =
                              parts_bytes(devices, layer, PART_ATTENTION_NORM, PART_EXPERT_GATE),
                          .state_bytes = type_bytes(fit->cache.key_type, values) +
                                         type_bytes(fit->cache.value_type, values)};
}

static clinfer_status place(struct fit *fit, size_t context, size_t batch, clinfer_error *error)
{
    size_t logit_bytes = fit->model->info.vocabulary_size * sizeof(float);
    fit->cache.context = context;
    fit->batch_rows = size_min(batch, fit->cache.sequences * context);
    fit->logit_rows = size_min(fit->batch_rows, size_max(MAX_LOGIT_BYTES / logit_bytes, 1));
    size_t small = size_min(fit->batch_rows, SMALL_PLAN_ROWS);
    fit->plan_bytes =
        fit_plan_bytes(fit, fit->batch_rows, fit->logit_rows) + fit_plan_bytes(fit, small, small);

    size_t count = block_of_head(&fit->model->config) + 1;
    struct block *blocks = calloc(count, sizeof *blocks);
    if (!blocks)
        return FAIL_MEMORY(error, fit->model->checkpoint.path);
    for (size_t index = 0; index < count; index++)
        blocks[index] = describe_block(fit, index, true);
    clinfer_status status =
        scheduler_place(fit->scheduler, blocks, count, scratch_bytes(fit), error);
    free(blocks);
    return status;
}

bool fit_has_head_on_device(const struct fit *fit)
{
    return !backend_is_cpu(
        scheduler_backend_of(fit->scheduler, block_of_head(&fit->model->config)));
}

/* Returns how many backends hold a part of the model. */
static size_t list_shares(const struct fit *fit, struct share shares[MAX_BACKENDS])
{
    size_t count = 0, layer = 0, head = block_of_head(&fit->model->config);
    for (size_t index = 0; index <= head; index++) {
        const struct backend *backend = scheduler_backend_of(fit->scheduler, index);
        struct share *share = shares;
        while (share < shares + count && share->backend != backend)
            share++;
        if (share == shares + count)
            shares[count++] =
                (struct share){.backend = backend, .scratch_bytes = scratch_bytes(fit)};
        struct block block = describe_block(fit, index, !backend_is_cpu(backend));
        if (!block.tied || backend != scheduler_backend_of(fit->scheduler, head))
            share->weight_bytes += block.weight_bytes;
        share->cache_bytes += block.state_bytes;
        share->embedding |= block.kind == BLOCK_EMBEDDING;
        share->head |= block.kind == BLOCK_HEAD;
        share->expert_layer_count += block.kind == BLOCK_EXPERTS;
        if (block.kind == BLOCK_LAYER && share->layer_count++ == 0)
            share->first_layer = layer;
        layer += block.kind == BLOCK_LAYER;
    }
    return count;
}

static struct share host_share(const struct fit *fit)
{
    struct share shares[MAX_BACKENDS];
    for (size_t i = list_shares(fit, shares); i-- > 0;) {
        if (backend_is_cpu(shares[i].backend))
            return shares[i];
    }
    return (struct share){0};
}

/* Looking up embeddings on the CPU costs next to nothing. */
static bool fits_on_devices(const struct fit *fit)
{
    struct share host = host_share(fit);
    return !host.layer_count && !host.expert_layer_count && !host.head;
}

/* Mapped weights can be paged, but the cache cannot. */
static bool fits_on_host(const struct fit *fit)
{
    long pages = sysconf(_SC_PHYS_PAGES), page_bytes = sysconf(_SC_PAGESIZE);
    return pages <= 0 || host_share(fit).cache_bytes / (size_t)page_bytes <= (size_t)pages / 2;
}

/* A shorter context is worth having every layer on a device, but not just one layer more. */
static clinfer_status place_default(struct fit *fit, size_t batch, const struct logger *logger,
                                    clinfer_error *error)
{
    size_t wanted = size_min(DECODER_DEFAULT_CONTEXT, fit->model->config.context);
    const char *reason = "so that the whole model fits on the device";
    clinfer_status status = place(fit, wanted, batch, error);
    while (status == CLINFER_OK && !fits_on_devices(fit) &&
           fit->cache.context / 2 >= LEAST_CONTEXT_FOR_SPEED)
        status = place(fit, fit->cache.context / 2, batch, error);
    if (status == CLINFER_OK && !fits_on_devices(fit)) {
        reason = "so that the cache fits in memory";
        status = place(fit, wanted, batch, error);
    }
    while (status == CLINFER_OK && !fits_on_host(fit) && fit->cache.context / 2 >= LEAST_CONTEXT)
        status = place(fit, fit->cache.context / 2, batch, error);
    if (status == CLINFER_OK && fit->cache.context < wanted)
        log_warning(logger, "the context is %zu tokens instead of %zu, %s; -c sets it",
                    fit->cache.context, wanted, reason);
    return status;
}

/* A request that waits its turn loses less than all of them would with layers on the CPU. */
static clinfer_status fit_sequences(struct fit *fit, size_t context, size_t batch,
                                    clinfer_error *error)
{
    size_t wanted = fit->cache.sequences;
    if (!context)
        context = size_min(DECODER_DEFAULT_CONTEXT, fit->model->config.context);
    fit->cache.sequences = 1;
    clinfer_status status = place(fit, context, batch, error);
    if (status != CLINFER_OK)
        return status;
    struct share alone = host_share(fit);
    for (fit->cache.sequences = wanted; fit->cache.sequences > 1; fit->cache.sequences /= 2) {
        status = place(fit, context, batch, error);
        if (status != CLINFER_OK)
            return status;
        struct share host = host_share(fit);
        if (host.layer_count <= alone.layer_count && host.head <= alone.head &&
            host.expert_layer_count <= alone.expert_layer_count && fits_on_host(fit))
            break;
    }
    return CLINFER_OK;
}

static clinfer_status check_cache_type(const struct config *config, enum type type,
                                       clinfer_error *error)
{
    const struct type_traits *traits = type_traits(type);
    if (type != TYPE_F32 && type != TYPE_F16 && type != TYPE_Q8_0)
        return FAIL(error, CLINFER_ERROR_INPUT, traits->name,
                    "the cache can be f32, f16 or q8_0, not this");
    if (config->head_size % traits->block_values != 0)
        return FAIL(
            error, CLINFER_ERROR_UNSUPPORTED, traits->name,
            "this cache type needs a head size that is a multiple of %zu; the model's is %zu",
            traits->block_values, config->head_size);
    return CLINFER_OK;
}

static clinfer_status check_size(const struct fit *fit, const struct decoder_options *options,
                                 clinfer_error *error)
{
    const struct config *config = &fit->model->config;
    const char *path = fit->model->checkpoint.path;
    if (!fit->model->weights.layers)
        return FAIL(error, CLINFER_ERROR_INPUT, path, "only its vocabulary was loaded");
    if (fit->cache.sequences > MAX_SEQUENCES)
        return FAIL(error, CLINFER_ERROR_INPUT, "sequences", "the limit is %d", MAX_SEQUENCES);
    if (options->context > MAX_SLOTS / fit->cache.sequences)
        return FAIL(error, CLINFER_ERROR_INPUT, "context",
                    "the limit is %zu tokens in all sequences together", MAX_SLOTS);
    if (options->context <= config->context)
        return CLINFER_OK;
    if (config->architecture->learned_positions)
        return FAIL(error, CLINFER_ERROR_INPUT, path, "its context cannot exceed %zu tokens",
                    config->context);
    log_warning(options->logger,
                "the model was trained on up to %zu tokens, and may write nonsense beyond them",
                config->context);
    return CLINFER_OK;
}

clinfer_status fit_model(struct fit *fit, const struct model *model, struct scheduler *scheduler,
                         const struct decoder_options *options, clinfer_error *error)
{
    *fit = (struct fit){.model = model, .scheduler = scheduler};
    fit->cache.sequences = size_max(options->sequences, 1);
    fit->cache.key_type = options->key_type == TYPE_NONE ? TYPE_F16 : options->key_type;
    fit->cache.value_type = options->value_type == TYPE_NONE ? TYPE_F16 : options->value_type;
    size_t batch = size_min(options->batch ? options->batch : SIZE_MAX, DECODER_MAX_BATCH);

    clinfer_status status = check_size(fit, options, error);
    if (status == CLINFER_OK)
        status = check_cache_type(&model->config, fit->cache.key_type, error);
    if (status == CLINFER_OK)
        status = check_cache_type(&model->config, fit->cache.value_type, error);
    if (status == CLINFER_OK && options->fit_sequences)
        status = fit_sequences(fit, options->context, batch, error);
    if (status == CLINFER_OK)
        status = options->context ? place(fit, options->context, batch, error)
                                  : place_default(fit, batch, options->logger, error);
    if (status != CLINFER_OK)
        return status;
    size_t on_host = host_share(fit).layer_count, layers = model->config.layers;
    if (on_host > 0 && on_host < layers)
        log_info(options->logger, "%zu of %zu layers run on the CPU", on_host, layers);
    else if (on_host == 0 && host_share(fit).expert_layer_count)
        log_info(options->logger, "the experts of %zu of %zu layers run on the CPU",
                 host_share(fit).expert_layer_count, layers);
    return CLINFER_OK;
}

/* In whole numbers, which no locale changes. */
static void describe_bytes(struct bytes *text, const char *before, size_t bytes)
{
    size_t tenths = divide_up(bytes * 10, MIB);
    bytes_printf(text, "%s %zu.%zu MiB", before, tenths / 10, tenths % 10);
}

static void describe_share(const struct share *share, struct bytes *text)
{
    const struct backend *backend = share->backend;
    bytes_printf(text, "%s (%s):", backend->name, backend->platform);
    if (share->embedding)
        bytes_append_text(text, " embedding,");
    if (share->layer_count == 1)
        bytes_printf(text, " layer %zu,", share->first_layer);
    else if (share->layer_count)
        bytes_printf(text, " layers %zu-%zu,", share->first_layer,
                     share->first_layer + share->layer_count - 1);
    if (share->expert_layer_count)
        bytes_printf(text, " experts of %zu layer%s,", share->expert_layer_count,
                     share->expert_layer_count == 1 ? "" : "s");
    if (share->head)
        bytes_append_text(text, " head,");
    if (!text->failed)
        text->data[text->size - 1] = '\n';
    size_t scratch = share->scratch_bytes + (backend_is_cpu(backend) ? 0 : backend->workspace);
    describe_bytes(text, "  weights", share->weight_bytes);
    describe_bytes(text, " + KV cache", share->cache_bytes);
    describe_bytes(text, " + scratch", scratch);
    describe_bytes(text, " =", share->weight_bytes + share->cache_bytes + scratch);
    if (!backend_is_cpu(backend))
        describe_bytes(text, " of", backend->memory);
    bytes_append_text(text, "\n");
}

void fit_describe(const struct fit *fit, struct bytes *text)
{
    const struct cache_size *cache = &fit->cache;
    bytes_printf(text, "context: %zu tokens", cache->context);
    if (cache->sequences > 1)
        bytes_printf(text, " in each of %zu sequences", cache->sequences);
    bytes_printf(text, ", keys in %s, values in %s\n", type_traits(cache->key_type)->name,
                 type_traits(cache->value_type)->name);
    struct share shares[MAX_BACKENDS];
    size_t count = list_shares(fit, shares);
    for (size_t i = 0; i < count; i++)
        describe_share(&shares[i], text);
}
