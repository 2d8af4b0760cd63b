#include "model/whisper/runner.h"

#include <string.h>

static bool allocate(struct whisper_network *network, struct arena *arena)
{
    const struct whisper *model = network->model;
    const struct whisper_config *config = network->config;
    size_t rows = config->audio_context;
    network->mel = arena_allocate(arena, config->mel_bins * 2 * rows, sizeof(float));
    network->encoded = arena_allocate(arena, rows * config->width, sizeof(float));
    network->audio_rows = arena_allocate(arena, rows, sizeof(struct batch_row));
    network->rows = arena_allocate(arena, config->text_context, sizeof(struct batch_row));
    network->ancestry =
        arena_allocate(arena, network->beams * config->text_context, sizeof(int32_t));
    network->logits =
        arena_allocate(arena, size_max(network->beams, 2) * config->vocabulary_size, sizeof(float));
    if (!weights_copy(&model->weights, &network->weights) || !network->mel || !network->encoded ||
        !network->audio_rows || !network->rows || !network->ancestry || !network->logits)
        return false;
    const struct cache_size size = {network->beams, config->text_context, TYPE_F16, TYPE_F16, rows};
    weights_size_caches(&network->weights, whisper_decoder_block(model), &model->decoder, &size);
    for (size_t row = 0; row < rows; row++)
        network->audio_rows[row].position = (int32_t)row;
    return true;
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
    if (!allocate(network, &runner->arena))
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

static void write_sequence(struct whisper_network *network, const int32_t *tokens, size_t count)
{
    for (size_t row = 0; row < count; row++)
        network->rows[row] = (struct batch_row){.token = tokens[row], .position = (int32_t)row};
}

clinfer_status whisper_prompt(struct whisper_runner *runner, const int32_t *tokens, size_t count,
                              size_t marked, clinfer_error *error)
{
    struct whisper_network *network = &runner->network;
    size_t logit_rows = marked + 1 == count ? 1 : 2;
    write_sequence(network, tokens, count);
    network->rows[0].output = (int32_t)marked;
    network->rows[logit_rows - 1].output = (int32_t)count - 1;
    memset(network->ancestry, 0, network->beams * network->config->text_context * sizeof(int32_t));
    const struct batch_shape shape = {
        .rows = count, .logit_rows = logit_rows, .one_sequence = true};
    struct job job = {build_decoder, network, &shape, BATCH_KEY_SIZE, NULL, false};
    return executor_run(runner->scheduler, &job, error);
}

/* A beam writes only its own slot of the newest position, so no past is ever overwritten. */
static void inherit(struct whisper_network *network, const size_t *parents, size_t beams,
                    size_t position)
{
    size_t context = network->config->text_context;
    for (size_t past = 0; past < position; past++) {
        int32_t slots[WHISPER_MAX_BEAMS];
        for (size_t beam = 0; beam < beams; beam++)
            slots[beam] = network->ancestry[parents[beam] * context + past];
        for (size_t beam = 0; beam < beams; beam++)
            network->ancestry[beam * context + past] = slots[beam];
    }
    for (size_t beam = 0; beam < beams; beam++)
        network->ancestry[beam * context + position] = (int32_t)beam;
}

clinfer_status whisper_step(struct whisper_runner *runner, const int32_t *tokens,
                            const size_t *parents, size_t beams, size_t position,
                            clinfer_error *error)
{
    struct whisper_network *network = &runner->network;
    inherit(network, parents, beams, position);
    for (size_t beam = 0; beam < beams; beam++)
        network->rows[beam] = (struct batch_row){tokens[beam], (int32_t)beam, (int32_t)position, 0};
    const struct batch_shape shape = {
        .rows = beams, .logit_rows = beams, .one_sequence = beams == 1};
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
    write_sequence(&runner->network, tokens, count);
    const struct aligner_key key = {count, scores};
    struct job job = {build_aligner, &runner->network, &key, sizeof key, NULL, false};
    return executor_run(runner->scheduler, &job, error);
}
