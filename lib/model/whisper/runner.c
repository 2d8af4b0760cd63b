#include "model/whisper/runner.h"

#include <stdlib.h>

static bool allocate(struct whisper_network *network, struct arena *arena)
{
    const struct whisper *model = network->model;
    const struct whisper_config *config = network->config;
    size_t rows = config->audio_context;
    network->mel = arena_allocate(arena, config->mel_bins * 2 * rows, sizeof(float));
    network->encoded = arena_allocate(arena, rows * config->width, sizeof(float));
    network->audio_rows = arena_allocate(arena, rows, sizeof(struct batch_row));
    network->rows = arena_allocate(arena, config->text_context, sizeof(struct batch_row));
    network->pages = arena_allocate(arena, network->beams * config->text_context, sizeof(int32_t));
    network->logits =
        arena_allocate(arena, size_max(network->beams, 2) * config->vocabulary_size, sizeof(float));
    if (!weights_copy(&model->weights, &network->weights) || !network->mel || !network->encoded ||
        !network->audio_rows || !network->rows || !network->pages || !network->logits)
        return false;
    const struct cache_size size = {
        WHISPER_PAGE_SIZE, {network->beams * config->text_context}, TYPE_F16, TYPE_F16, rows};
    weights_size_caches(&network->weights, whisper_decoder_block(model), &model->decoder, &size);
    for (size_t row = 0; row < rows; row++)
        network->audio_rows[row].slot = (int32_t)row;
    return true;
}

/* With all the room that they can need, so that no step fails for want of it. */
static bool allocate_pages(struct whisper_runner *runner)
{
    size_t context = runner->network.config->text_context;
    for (size_t beam = 0; beam < runner->network.beams; beam++)
        if (!pages_reserve(&runner->beams[beam], context) ||
            !pages_reserve(&runner->children[beam], context))
            return false;
    return pages_grow(&runner->pool, runner->network.beams * context);
}

static struct tensor head_of(const struct tensor *whole, size_t head, size_t heads)
{
    struct tensor part = tensor_weight(whole->type, whole->shape, NULL, false);
    part.shape.sizes[0] /= heads;
    part.data = (const char *)whole->data + head * tensor_bytes(&part);
    return part;
}

static void cut_out_aligners(struct whisper_network *network)
{
    size_t heads = network->config->decoder_heads;
    for (size_t index = 0; index < network->model->alignment_head_count; index++) {
        struct alignment_head at = network->model->alignment_heads[index];
        const struct parameter *parts =
            network->weights.blocks[whisper_decoder_block(network->model) + 1 + at.layer].parts;
        struct whisper_aligner *aligner = &network->aligners[index];
        aligner->query.weight = head_of(&parts[PART_CROSS_QUERY].weight, at.head, heads);
        aligner->query.bias = head_of(&parts[PART_CROSS_QUERY].bias, at.head, heads);
        aligner->key.weight = head_of(&parts[PART_CROSS_KEY].weight, at.head, heads);
    }
}

static void lose_audio(void *runner)
{
    ((struct whisper_runner *)runner)->encoded = false;
}

clinfer_status whisper_runner_start(struct whisper_runner *runner, const struct whisper *model,
                                    struct scheduler *scheduler,
                                    const struct whisper_runner_options *options,
                                    clinfer_error *error)
{
    struct whisper_network *network = &runner->network;
    network->model = model;
    network->config = &model->source.config;
    network->beams = options->beams;
    if (!allocate(network, &runner->arena) || !allocate_pages(runner))
        return FAIL_MEMORY(error, model->source.checkpoint.path);
    runner->scheduler = scheduler;
    executor_configure(scheduler, (struct executor_options){.replay = lose_audio, .user = runner});
    runner->compute = options->compute;
    clinfer_status status = checkpoint_confirm(&model->source.checkpoint, CLINFER_OK, error);
    if (status == CLINFER_OK)
        status = whisper_place(network, scheduler, &runner->compute, options->logger, error);
    if (status == CLINFER_OK)
        status = whisper_convert(network, options->threads, &runner->arena, error);
    if (status == CLINFER_OK)
        cut_out_aligners(network);
    return checkpoint_confirm(&model->source.checkpoint, status, error);
}

void whisper_runner_release(struct whisper_runner *runner)
{
    if (runner->scheduler)
        executor_reset(runner->scheduler);
    weights_free(&runner->network.weights);
    for (size_t beam = 0; beam < WHISPER_MAX_BEAMS; beam++) {
        free(runner->beams[beam].pages);
        free(runner->children[beam].pages);
    }
    pages_free(&runner->pool);
    arena_free(&runner->arena);
}

static void build_encoder(struct job *job, struct graph *graph)
{
    whisper_build_encoder(job->user, graph);
}

clinfer_status whisper_encode(struct whisper_runner *runner, clinfer_error *error)
{
    struct job job = {.build = build_encoder, .user = &runner->network, .key = ""};
    clinfer_status status = executor_run(runner->scheduler, &job, error);
    runner->encoded = status == CLINFER_OK;
    return status;
}

static void build_decoder(struct job *job, struct graph *graph)
{
    whisper_build_decoder(job->user, job->key, graph);
}

static struct batch_row append(struct whisper_runner *runner, size_t beam, int32_t token)
{
    struct page_table *table = &runner->beams[beam];
    size_t position = table->count++;
    table->pages[position] = pages_take(&runner->pool);
    return (struct batch_row){token, table->pages[position], (int32_t)position, 0};
}

static void list_pages(struct whisper_runner *runner, size_t beams)
{
    size_t context = runner->network.config->text_context;
    for (size_t beam = 0; beam < beams; beam++)
        pages_list(&runner->beams[beam], context, runner->network.pages + beam * context);
}

static void write_sequence(struct whisper_runner *runner, const int32_t *tokens, size_t count)
{
    for (size_t beam = 0; beam < runner->network.beams; beam++)
        pages_truncate(&runner->pool, &runner->beams[beam], 0);
    for (size_t row = 0; row < count; row++)
        runner->network.rows[row] = append(runner, 0, tokens[row]);
    for (size_t beam = 1; beam < runner->network.beams; beam++)
        pages_share(&runner->pool, &runner->beams[0], &runner->beams[beam], count);
    list_pages(runner, 1);
}

clinfer_status whisper_prompt(struct whisper_runner *runner, const int32_t *tokens, size_t count,
                              size_t marked, clinfer_error *error)
{
    struct whisper_network *network = &runner->network;
    size_t logit_rows = marked + 1 == count ? 1 : 2;
    write_sequence(runner, tokens, count);
    network->rows[0].output = (int32_t)marked;
    network->rows[logit_rows - 1].output = (int32_t)count - 1;
    const struct batch_shape shape = {.rows = count, .logit_rows = logit_rows, .chunk_rows = count};
    struct job job = {build_decoder, network, &shape, BATCH_KEY_SIZE, NULL, false};
    return executor_run(runner->scheduler, &job, error);
}

static void inherit(struct whisper_runner *runner, const size_t *parents, size_t beams,
                    size_t position)
{
    for (size_t beam = 0; beam < beams; beam++)
        pages_share(&runner->pool, &runner->beams[parents[beam]], &runner->children[beam],
                    position);
    for (size_t beam = 0; beam < runner->network.beams; beam++) {
        struct page_table parent = runner->beams[beam];
        pages_truncate(&runner->pool, &parent, 0);
        runner->beams[beam] = runner->children[beam];
        runner->children[beam] = parent;
    }
}

clinfer_status whisper_step(struct whisper_runner *runner, const int32_t *tokens,
                            const size_t *parents, size_t beams, size_t position,
                            clinfer_error *error)
{
    struct whisper_network *network = &runner->network;
    inherit(runner, parents, beams, position);
    for (size_t beam = 0; beam < beams; beam++)
        network->rows[beam] = append(runner, beam, tokens[beam]);
    list_pages(runner, beams);
    const struct batch_shape shape = {.rows = beams, .logit_rows = beams, .chunk_rows = beams == 1};
    struct job job = {build_decoder, network, &shape, BATCH_KEY_SIZE, NULL, false};
    return executor_run(runner->scheduler, &job, error);
}

struct aligner_key {
    size_t count;
    float *scores;
};

static void build_aligner(struct job *job, struct graph *graph)
{
    const struct aligner_key *key = job->key;
    whisper_build_aligner(job->user, key->count, key->scores, graph);
}

clinfer_status whisper_align(struct whisper_runner *runner, const int32_t *tokens, size_t count,
                             float *scores, clinfer_error *error)
{
    write_sequence(runner, tokens, count);
    const struct aligner_key key = {count, scores};
    struct job job = {build_aligner, &runner->network, &key, sizeof key, NULL, false};
    return executor_run(runner->scheduler, &job, error);
}
