#include "model/translate/request.h"

#include <math.h>
#include <stdio.h>

#define MAX_LENGTH_PENALTY 16

_Static_assert(CLINFER_TRANSLATE_MAX_BEAMS == SEARCH_MAX_WIDTH, "the public limit is the search's");

void translations_free(struct translations *results)
{
    arena_free(&results->arena);
    *results = (struct translations){0};
}

size_t translation_max_length(const struct translation_model *model)
{
    return size_min(model->network.decoder.config.context, SEARCH_MAX_TOKENS);
}

static size_t size_or_none(int given, size_t usual)
{
    return given > 0 ? (size_t)given : given < 0 ? 0 : usual;
}

clinfer_status translation_begin(const struct translation_model *model,
                                 const clinfer_translate_options *options, size_t count,
                                 struct translations *results, struct translation_task *task,
                                 clinfer_error *error)
{
    size_t longest = translation_max_length(model);
    if (size_max(options->beam_size, options->hypotheses) > SEARCH_MAX_WIDTH)
        return FAIL(error, CLINFER_ERROR_INPUT, "beams", "the limit is %d", SEARCH_MAX_WIDTH);
    if (options->max_length > longest)
        return FAIL(error, CLINFER_ERROR_INPUT, "max_length", "this model's limit is %zu tokens",
                    longest);
    struct search_rules rules = model->rules;
    rules.wanted = size_max(options->hypotheses, 1);
    rules.width = size_max(options->beam_size ? options->beam_size : rules.width, rules.wanted);
    rules.max_length = options->max_length ? options->max_length
                       : rules.max_length  ? size_min(rules.max_length, longest)
                                           : longest;
    rules.min_length = size_or_none(options->min_length, rules.min_length);
    rules.no_repeat_ngram = size_or_none(options->no_repeat_ngram, rules.no_repeat_ngram);
    if (options->length_penalty != 0)
        rules.length_penalty = options->length_penalty < 0 ? 0 : options->length_penalty;
    if (!(fabs(rules.length_penalty) <= MAX_LENGTH_PENALTY))
        return FAIL(error, CLINFER_ERROR_INPUT, "length penalty", "the limit is %d",
                    MAX_LENGTH_PENALTY);
    if (model->is_ctranslate2 && rules.length_penalty == 0)
        rules.stop = STOP_WHEN_LEADING;
    *task = (struct translation_task){.rules = rules,
                                      .arena = &results->arena,
                                      .progress = options->progress,
                                      .user = options->progress_user};
    results->count = count;
    results->ranks = rules.wanted;
    results->items = arena_allocate(task->arena, count + 1, rules.wanted * sizeof *results->items);
    return results->items ? CLINFER_OK : FAIL_MEMORY(error, "translation");
}

const char *translation_piece(const struct translation_model *model, int32_t token)
{
    return model->target.pieces[token] ? model->target.pieces[token] : "<unk>";
}

/* Appends the ids to `tokens`, which has room. False if a piece has none. */
static bool number_pieces(const struct piece_table *table, int32_t unknown,
                          const clinfer_translate_pieces *given, int32_t *tokens, size_t *count)
{
    for (size_t i = 0; i < given->count; i++) {
        int32_t token = piece_table_find(table, view_of(given->pieces[i]));
        if (token == NO_TOKEN && unknown == NO_TOKEN)
            return false;
        tokens[(*count)++] = token == NO_TOKEN ? unknown : token;
    }
    return true;
}

static clinfer_status read_sentence(const struct translation_model *model,
                                    const clinfer_translate_pieces *source,
                                    const clinfer_translate_pieces *prefix, const char *what,
                                    struct translation_task *task, clinfer_error *error)
{
    const int32_t *frame = model->piece_frame;
    size_t room = model->network.encoder.config.context - (frame[0] >= 0) - (frame[1] >= 0);
    if (source->count > room)
        return FAIL(error, CLINFER_ERROR_INPUT, what, "it has %zu tokens, and the model takes %zu",
                    source->count, room);
    if (prefix->count >= task->rules.max_length)
        return FAIL(error, CLINFER_ERROR_INPUT, what,
                    "its prefix leaves no room in a translation of %zu tokens",
                    task->rules.max_length);
    int32_t *tokens =
        arena_allocate(task->arena, source->count + prefix->count + 3, sizeof *tokens);
    if (!tokens)
        return FAIL_MEMORY(error, what);
    size_t count = 0;
    if (frame[0] != NO_TOKEN)
        tokens[count++] = frame[0];
    bool known = number_pieces(&model->source, model->source_unknown, source, tokens, &count);
    if (frame[1] != NO_TOKEN)
        tokens[count++] = frame[1];
    size_t length = count;
    if (!prefix->count && model->forced_first != NO_TOKEN)
        tokens[count++] = model->forced_first;
    if (!known || !number_pieces(&model->target, model->target_unknown, prefix, tokens, &count))
        return FAIL(error, CLINFER_ERROR_INPUT, what,
                    "it has a token that the vocabulary lacks, which has no <unk> either");
    task->sentences[task->count++] = (struct sentence){.tokens = tokens,
                                                       .count = length,
                                                       .prefix = tokens + length,
                                                       .prefix_count = count - length};
    return CLINFER_OK;
}

static bool spell(const struct translation_model *model, const struct ending *ending,
                  struct arena *arena, clinfer_translation *result)
{
    const char **pieces = arena_allocate(arena, ending->count + 1, sizeof *pieces);
    for (size_t i = 0; pieces && i < ending->count; i++)
        pieces[i] = translation_piece(model, ending->tokens[i]);
    *result = (clinfer_translation){.text = "",
                                    .pieces = {pieces, ending->count},
                                    .score = ending->score,
                                    .cut_count = ending->is_cut};
    return pieces != NULL;
}

clinfer_status translate_pieces(struct translation_runner *runner,
                                const clinfer_translate_pieces *sources,
                                const clinfer_translate_pieces *prefixes, size_t count,
                                const clinfer_translate_options *options,
                                struct translations *results, clinfer_error *error)
{
    struct translation_task task;
    clinfer_status status = translation_begin(runner->model, options, count, results, &task, error);
    if (status != CLINFER_OK)
        return status;
    task.sentences = arena_allocate(task.arena, count + 1, sizeof *task.sentences);
    if (!task.sentences)
        return FAIL_MEMORY(error, "translation");
    for (size_t i = 0; i < count && status == CLINFER_OK; i++) {
        char what[32];
        snprintf(what, sizeof what, "input %zu", i + 1);
        if (sources[i].count)
            status = read_sentence(runner->model, &sources[i],
                                   prefixes ? &prefixes[i] : &(clinfer_translate_pieces){0}, what,
                                   &task, error);
    }
    if (status == CLINFER_OK)
        status = translation_run(runner, &task, error);
    const struct sentence *next = task.sentences;
    const struct sentence empty = {.endings = &(struct ending){0}, .ending_count = 1};
    for (size_t i = 0; i < count && status == CLINFER_OK; i++) {
        const struct sentence *own = sources[i].count ? next++ : &empty;
        for (size_t rank = 0; rank < own->ending_count && status == CLINFER_OK; rank++) {
            if (!spell(runner->model, &own->endings[rank], task.arena,
                       &results->items[i * results->ranks + rank]))
                status = FAIL_MEMORY(error, "translation");
        }
    }
    return status;
}
