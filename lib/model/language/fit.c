#include "model/language/fit.h"

#include "model/language/loaded.h"

#include <unistd.h>

#define MAX_SEQUENCES 1024
#define MAX_SLOTS ((size_t)1 << 24) /* positions in all sequences together */
#define MAX_LOGIT_BYTES (64 * MIB)
#define SMALL_PLAN_ROWS 16 /* kept beside the largest plan, so that decoding stays planned */
#define LEAST_CONTEXT_FOR_SPEED 1024
#define LEAST_CONTEXT 256

/* An upper estimate of one plan's temporaries. */
static size_t fit_plan_bytes(const struct fit *fit, size_t rows, size_t logit_rows)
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

static clinfer_status place(struct fit *fit, size_t context, size_t batch, clinfer_error *error)
{
    size_t logit_bytes = fit->model->info.vocabulary_size * sizeof(float);
    fit->cache.context = context;
    fit->batch_rows = size_min(batch, fit->cache.sequences * context);
    fit->logit_rows = size_min(fit->batch_rows, size_max(MAX_LOGIT_BYTES / logit_bytes, 1));
    size_t small = size_min(fit->batch_rows, SMALL_PLAN_ROWS);
    fit->plan_bytes =
        fit_plan_bytes(fit, fit->batch_rows, fit->logit_rows) + fit_plan_bytes(fit, small, small);
    weights_size_caches(&fit->transformer.weights, 0, &fit->model->config, &fit->cache);
    return weights_place(&fit->transformer.weights, fit->scheduler, scratch_bytes(fit), error);
}

bool fit_has_head_on_device(const struct fit *fit)
{
    return !backend_is_cpu(scheduler_backend_of(fit->scheduler, fit->model->weights.count - 1));
}

static struct share host_share(const struct fit *fit)
{
    return weights_host_share(&fit->transformer.weights, fit->scheduler);
}

/* Looking up embeddings on the CPU costs next to nothing. */
static bool fits_on_devices(const struct fit *fit)
{
    struct share host = host_share(fit);
    return !host.blocks[BLOCK_LAYER] && !host.blocks[BLOCK_EXPERTS] && !host.blocks[BLOCK_HEAD];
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
        if (host.blocks[BLOCK_LAYER] <= alone.blocks[BLOCK_LAYER] &&
            host.blocks[BLOCK_HEAD] <= alone.blocks[BLOCK_HEAD] &&
            host.blocks[BLOCK_EXPERTS] <= alone.blocks[BLOCK_EXPERTS] && fits_on_host(fit))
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
    if (!fit->model->weights.count)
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
    *fit =
        (struct fit){.model = model, .scheduler = scheduler, .transformer.config = &model->config};
    fit->cache.sequences = size_max(options->sequences, 1);
    fit->cache.key_type = options->key_type == TYPE_NONE ? TYPE_F16 : options->key_type;
    fit->cache.value_type = options->value_type == TYPE_NONE ? TYPE_F16 : options->value_type;
    size_t batch = size_min(options->batch ? options->batch : SIZE_MAX, DECODER_MAX_BATCH);

    clinfer_status status = check_size(fit, options, error);
    if (status == CLINFER_OK)
        status = check_cache_type(&model->config, fit->cache.key_type, error);
    if (status == CLINFER_OK)
        status = check_cache_type(&model->config, fit->cache.value_type, error);
    if (status == CLINFER_OK && !weights_copy(&model->weights, &fit->transformer.weights))
        status = FAIL_MEMORY(error, model->checkpoint.path);
    if (status == CLINFER_OK && options->fit_sequences)
        status = fit_sequences(fit, options->context, batch, error);
    if (status == CLINFER_OK)
        status = options->context ? place(fit, options->context, batch, error)
                                  : place_default(fit, batch, options->logger, error);
    if (status != CLINFER_OK)
        return status;
    struct share host = host_share(fit);
    size_t on_host = host.blocks[BLOCK_LAYER], layers = model->config.layers;
    if (on_host > 0 && on_host < layers)
        log_info(options->logger, "%zu of %zu layers run on the CPU", on_host, layers);
    else if (on_host == 0 && host.blocks[BLOCK_EXPERTS])
        log_info(options->logger, "the experts of %zu of %zu layers run on the CPU",
                 host.blocks[BLOCK_EXPERTS], layers);
    return CLINFER_OK;
}

static void describe_share(const struct share *share, struct bytes *text)
{
    size_t layers = share->blocks[BLOCK_LAYER], experts = share->blocks[BLOCK_EXPERTS];
    bytes_printf(text, "%s (%s):", share->backend->name, share->backend->platform);
    if (share->blocks[BLOCK_EMBEDDING])
        bytes_append_text(text, " embedding,");
    if (layers == 1)
        bytes_printf(text, " layer %zu,", share->first_layer);
    else if (layers)
        bytes_printf(text, " layers %zu-%zu,", share->first_layer, share->first_layer + layers - 1);
    if (experts)
        bytes_printf(text, " experts of %zu layer%s,", experts, experts == 1 ? "" : "s");
    if (share->blocks[BLOCK_HEAD])
        bytes_append_text(text, " head,");
    if (!text->failed)
        text->data[text->size - 1] = '\n';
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
    size_t count = weights_shares(&fit->transformer.weights, fit->scheduler, shares);
    for (size_t i = 0; i < count; i++) {
        describe_share(&shares[i], text);
        share_describe_memory(&shares[i], scratch_bytes(fit), text);
    }
}
