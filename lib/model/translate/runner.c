#include "model/translate/runner.h"

#include "graph/graph.h"
#include "runtime/executor.h"

#include <stdlib.h>

#define LEAST_SOURCE_ROOM 64
#define MAX_ENCODER_ROWS 4096
/* Sentences join a running batch in groups of this part of it, to keep the encoder efficient. */
#define JOINING_PART 4

/* A device needs many rows to be busy and takes long over a plan. The CPU pays for every row. */
static const struct pace {
    size_t rows, slots, slot_step, span_step, encoder_rows;
} paces[] = {{128, 64, 1, 2, 512}, {1024, 256, 16, 8, MAX_ENCODER_ROWS}};

struct runner_slot {
    struct sentence *sentence; /* NULL if it is free */
    struct search search;
};

/* One pass over sentences that are in order. */
struct wave {
    struct translation_runner *runner;
    const struct translation_task *task;
    struct sentence **queue;
    size_t count, next, active, done;
};

static const struct pace *pace_of(const struct translation_runner *runner)
{
    return &paces[runner->device != NULL];
}

static size_t power_of_two_from(size_t least, size_t value)
{
    while (least < value)
        least *= 2;
    return least;
}

static enum type cache_type(const struct seq2seq *network)
{
    enum type keys =
        network->weights.blocks[network->decoder_block + 1].parts[PART_KEY].weight.type;
    return keys == TYPE_F32 || keys == TYPE_BF16 ? TYPE_F32 : TYPE_F16;
}

/* The logits, and their logarithms. */
static size_t row_scratch(const struct seq2seq *network)
{
    return 2 * network->decoder.vocabulary * sizeof(float);
}

/* What suits a sentence, and the `left` that are no longer than it. */
static struct beam_size size_for(const struct translation_runner *runner,
                                 const struct search_rules *rules, const struct sentence *sentence,
                                 size_t left)
{
    const struct seq2seq *network = &runner->model->network;
    const struct config *config = &network->decoder.config;
    const struct pace *pace = pace_of(runner);
    struct beam_size size = {.width = rules->width,
                             .source_length = power_of_two_from(LEAST_SOURCE_ROOM, sentence->count),
                             .vocabulary = network->decoder.vocabulary,
                             .slot_step = pace->slot_step,
                             .cache_type = cache_type(network)};
    size.context = size.answer_length =
        sentence->is_wordy
            ? rules->max_length
            : size_min(rules->max_length, 2 * size.source_length + rules->min_length);
    size_t position =
        2 * config->layers * type_bytes(size.cache_type, config->heads * config->head_size);
    size_t bytes = (size.width * size.context + size.source_length) * position +
                   size.width * row_scratch(network);
    size_t budget = runner->device ? size_min(runner->device->memory / 8, 4 * GIB) : GIB;
    size_t most =
        runner->max_batch ? runner->max_batch : size_min(pace->slots, pace->rows / size.width);
    size.slots = size_min(size_min(most, size_max(budget / bytes, 1)), power_of_two_from(1, left));
    return size;
}

static bool holds(const struct beam_size *size, const struct beam_size *wanted)
{
    return wanted->slots <= size->slots && wanted->width <= size->width &&
           wanted->source_length <= size->source_length && wanted->context <= size->context;
}

/* An upper estimate of the temporaries of the encoder and the decoder together. */
static size_t scratch_bytes(const struct translation_runner *runner)
{
    const struct seq2seq *network = &runner->model->network;
    const struct config *encoder = &network->encoder.config;
    const struct beam_size *size = &runner->decoder.size;
    size_t beams = size->slots * size->width, span = size->source_length;
    size_t rows = size_max(pace_of(runner)->encoder_rows, span) + beams;
    size_t inner = size_max(encoder->feed_width, network->decoder.config.feed_width);
    size_t biases = encoder->relative_buckets
                        ? (encoder->heads + 2) * (span * span + 2 * beams * size->context)
                        : 0;
    return (rows * (2 * inner + 8 * encoder->width) + biases) * sizeof(float) +
           beams * row_scratch(network);
}

static void set_size(struct translation_runner *runner, struct beam_size size)
{
    struct seq2seq *network = &runner->model->network;
    beam_decoder_init(&runner->decoder, &network->decoder.config, &network->weights,
                      network->decoder_block, size);
}

static void drop_slots(struct translation_runner *runner)
{
    beam_decoder_release(&runner->decoder);
    runner->decoder = (struct beam_decoder){0};
    free(runner->slots);
    runner->slots = NULL;
}

static clinfer_status resize(struct translation_runner *runner, struct beam_size size,
                             clinfer_error *error)
{
    struct weights *weights = &runner->model->network.weights;
    for (struct block_weights *at = weights->blocks; at < weights->blocks + weights->count; at++) {
        struct tensor *caches[] = {&at->cache.keys, &at->cache.values, &at->cross_cache.keys,
                                   &at->cross_cache.values};
        for (size_t i = 0; i < COUNT_OF(caches) && tensor_exists(caches[i]); i++)
            executor_forget(runner->scheduler, caches[i]);
    }
    drop_slots(runner);
    set_size(runner, size);
    /* If a device then refuses the memory, the executor moves layers off it. */
    weights_reserve(weights, runner->scheduler, scratch_bytes(runner));
    runner->slots = calloc(size.slots, sizeof *runner->slots);
    if (runner->slots && beam_decoder_allocate(&runner->decoder))
        return CLINFER_OK;
    drop_slots(runner);
    return FAIL_MEMORY(error, "translation");
}

static void lose_caches(void *runner)
{
    ((struct translation_runner *)runner)->is_lost = true;
}

clinfer_status translation_runner_start(struct translation_runner *runner, clinfer_error *error)
{
    runner->steps = calloc(CLINFER_TRANSLATE_MAX_BATCH, sizeof *runner->steps);
    runner->source_rows = calloc(MAX_ENCODER_ROWS, sizeof *runner->source_rows);
    runner->source_lengths = calloc(CLINFER_TRANSLATE_MAX_BATCH, sizeof *runner->source_lengths);
    if (!runner->steps || !runner->source_rows || !runner->source_lengths)
        return FAIL_MEMORY(error, runner->model->checkpoint.path);
    executor_configure(runner->scheduler,
                       (struct executor_options){.replay = lose_caches, .user = runner});
    /* The layers leave room for a full batch, which takes its memory only when it comes. */
    const struct search_rules usual = {.width = 4, .max_length = SEARCH_MAX_TOKENS};
    set_size(runner, size_for(runner, &usual, &(struct sentence){0}, CLINFER_TRANSLATE_MAX_BATCH));
    clinfer_status status = weights_place(&runner->model->network.weights, runner->scheduler,
                                          scratch_bytes(runner), error);
    drop_slots(runner);
    return status;
}

void translation_runner_release(struct translation_runner *runner)
{
    if (runner->scheduler)
        executor_reset(runner->scheduler);
    drop_slots(runner);
    free(runner->steps);
    free(runner->source_rows);
    free(runner->source_lengths);
}

struct encoder_key {
    size_t count, span;
};

static void build_encoder(struct job *job, struct graph *graph)
{
    struct translation_runner *runner = job->user;
    const struct encoder_key *key = job->key;
    struct tensor *encoded = seq2seq_encode(&runner->model->network, graph, runner->source_rows,
                                            runner->source_lengths, key->count, key->span);
    beam_decoder_store(&runner->decoder, graph, encoded, runner->source_rows);
}

static struct beam_size size_of_next(const struct wave *wave)
{
    return size_for(wave->runner, &wave->task->rules, wave->queue[wave->next],
                    wave->count - wave->next);
}

static bool next_may_join(const struct wave *wave)
{
    if (wave->next == wave->count)
        return false;
    struct beam_size wanted = size_of_next(wave);
    return holds(&wave->runner->decoder.size, &wanted);
}

/* As row `index` of the encoder's batch. */
static void seat(struct wave *wave, size_t slot, size_t index, size_t span)
{
    struct translation_runner *runner = wave->runner;
    struct sentence *sentence = runner->slots[slot].sentence = wave->queue[wave->next++];
    struct search_rules rules = wave->task->rules;
    rules.prefix = sentence->prefix;
    rules.prefix_count = sentence->prefix_count;
    search_restart(&runner->slots[slot].search, &rules);
    wave->active++;
    runner->decoder.lengths[slot] = sentence->count;
    runner->source_lengths[index] = (int32_t)sentence->count;
    for (size_t at = 0; at < span; at++) {
        size_t own = size_min(at, sentence->count - 1);
        runner->source_rows[index * span + at] = (struct batch_row){
            sentence->tokens[own], (int32_t)(slot * runner->decoder.size.source_length + at),
            (int32_t)own, 0};
    }
}

static clinfer_status admit(struct wave *wave, clinfer_error *error)
{
    struct translation_runner *runner = wave->runner;
    const struct pace *pace = pace_of(runner);
    size_t slots = runner->decoder.size.slots, group = divide_up(slots, JOINING_PART), slot = 0;
    clinfer_status status = CLINFER_OK;
    while (status == CLINFER_OK && next_may_join(wave) && slots - wave->active >= group) {
        struct encoder_key key = {0, round_up(wave->queue[wave->next]->count, pace->span_step)};
        size_t most = size_min(group, size_max(pace->encoder_rows / key.span, 1));
        for (;
             key.count < most && next_may_join(wave) && wave->queue[wave->next]->count <= key.span;
             key.count++) {
            while (runner->slots[slot].sentence)
                slot++;
            seat(wave, slot, key.count, key.span);
        }
        struct job job = {
            .build = build_encoder, .user = runner, .key = &key, .key_size = sizeof key};
        status = executor_run(runner->scheduler, &job, error);
    }
    return status;
}

static bool keep_endings(const struct translation_task *task, const struct search *search,
                         struct sentence *sentence)
{
    size_t count = size_min(search->finished, task->rules.wanted);
    sentence->endings = arena_allocate(task->arena, count, sizeof *sentence->endings);
    for (size_t rank = 0; sentence->endings && rank < count; rank++) {
        const struct hypothesis *found = &search->ended[rank];
        int32_t *tokens = arena_allocate(task->arena, found->count + 1, sizeof *tokens);
        if (!tokens)
            return false;
        memcpy(tokens, found->tokens, found->count * sizeof *tokens);
        sentence->endings[sentence->ending_count++] =
            (struct ending){tokens, found->count, found->rank, found->is_cut};
    }
    return sentence->endings != NULL;
}

static clinfer_status advance(struct wave *wave, struct runner_slot *slot,
                              const struct scored_token *ranked, size_t count, clinfer_error *error)
{
    struct search *search = &slot->search;
    if (!search_advance_ranked(search, ranked, count))
        return FAIL(error, CLINFER_ERROR_INPUT, wave->runner->model->checkpoint.path,
                    "its results are not numbers, so its weights are probably damaged");
    if (search->living_count && search->living->count < wave->runner->decoder.size.context)
        return CLINFER_OK;
    if (search->living_count)
        slot->sentence->is_wordy = true;
    else if (!keep_endings(wave->task, search, slot->sentence))
        return FAIL_MEMORY(error, "translation");
    wave->done += !search->living_count;
    wave->active--;
    slot->sentence = NULL;
    return CLINFER_OK;
}

static clinfer_status step(struct wave *wave, clinfer_error *error)
{
    struct translation_runner *runner = wave->runner;
    struct beam_decoder *decoder = &runner->decoder;
    size_t count = 0, wanted = 0, width = wave->task->rules.width;
    for (size_t slot = 0; slot < decoder->size.slots; slot++) {
        const struct search *search = &runner->slots[slot].search;
        if (!runner->slots[slot].sentence)
            continue;
        runner->steps[count++] =
            (struct beam_step){slot, search, search->living->count, runner->model->start};
        wanted = size_max(wanted, search_wants(search));
    }
    wanted =
        size_min(size_min(power_of_two_from(8, wanted), TOP_K_MAX_COUNT), decoder->size.vocabulary);
    clinfer_status status =
        beam_decoder_rank(decoder, runner->scheduler, runner->steps, count, width, wanted, error);
    for (size_t index = 0; index < count && status == CLINFER_OK; index++)
        status = advance(wave, &runner->slots[runner->steps[index].slot],
                         beam_decoder_ranked(decoder) + index * width * wanted, wanted, error);
    return status;
}

/* Their sentences are left for the next wave. */
static void empty_slots(struct wave *wave)
{
    for (size_t slot = 0; slot < wave->runner->decoder.size.slots; slot++)
        wave->runner->slots[slot].sentence = NULL;
    wave->active = 0;
}

static clinfer_status attempt_round(void *user, clinfer_error *error)
{
    struct wave *wave = user;
    struct translation_runner *runner = wave->runner;
    if (runner->is_lost)
        empty_slots(wave);
    /* A round that fails halfway has moved the beams on. */
    runner->is_lost = true;
    clinfer_status status = admit(wave, error);
    if (status == CLINFER_OK && wave->active)
        status = step(wave, error);
    runner->is_lost = status != CLINFER_OK;
    return status;
}

static clinfer_status run_wave(struct wave *wave, clinfer_error *error)
{
    const struct translation_task *task = wave->task;
    struct translation_runner *runner = wave->runner;
    clinfer_status status = CLINFER_OK;
    while (status == CLINFER_OK && (wave->active || wave->next < wave->count)) {
        if (task->progress && !task->progress(task->user, (double)wave->done / (double)task->count))
            status = FAIL(error, CLINFER_CANCELLED, "translation", "cancelled");
        else if (!wave->active && !next_may_join(wave))
            status = resize(runner, size_of_next(wave), error);
        else
            status = executor_attempt(runner->scheduler, attempt_round, wave, error);
    }
    empty_slots(wave);
    return status;
}

static int compare_room(const void *first, const void *second)
{
    const struct sentence *a = *(struct sentence *const *)first,
                          *b = *(struct sentence *const *)second;
    if (a->is_wordy != b->is_wordy)
        return b->is_wordy - a->is_wordy;
    return a->count != b->count ? (a->count < b->count) - (a->count > b->count) : (a > b) - (a < b);
}

clinfer_status translation_run(struct translation_runner *runner,
                               const struct translation_task *task, clinfer_error *error)
{
    const struct checkpoint *files = &runner->model->checkpoint;
    struct wave wave = {runner, task, .queue = calloc(task->count + 1, sizeof(struct sentence *))};
    clinfer_status status = wave.queue ? checkpoint_confirm(files, CLINFER_OK, error)
                                       : FAIL_MEMORY(error, "translation");
    while (status == CLINFER_OK && wave.done < task->count) {
        wave.count = wave.next = 0;
        for (size_t index = 0; index < task->count; index++) {
            if (!task->sentences[index].endings)
                wave.queue[wave.count++] = &task->sentences[index];
        }
        qsort((void *)wave.queue, wave.count, sizeof(struct sentence *), compare_room);
        status = run_wave(&wave, error);
    }
    free((void *)wave.queue);
    return checkpoint_confirm(files, status, error);
}
