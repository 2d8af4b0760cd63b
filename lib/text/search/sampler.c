#include "text/search/sampler.h"

#include "base/random.h"
#include "base/sizes.h"
#include "text/search/logits.h"

#include <float.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#define ACTION "sampling"
#define SCAN_BLOCK 64
#define RUNS 256
#define DEPTH_STEP 4.0F /* in logits below the best */
#define MAX_DEPTHS 3

struct candidate {
    float logit;
    int32_t id;
};

struct sampler {
    struct sampler_options options;
    uint64_t random;
    size_t count;
    size_t chosen_count;
    int32_t *banned;
    float *logits; /* after penalties and bans */
    struct candidate *candidates;
};

static const char *find_bad_option(const struct sampler_options *options)
{
    if (!(options->temperature >= 0 && isfinite(options->temperature)))
        return "the temperature must be 0 or more";
    if (!(options->top_p >= 0 && options->top_p <= 1))
        return "top-p must be from 0 to 1";
    if (!(options->min_p >= 0 && options->min_p <= 1))
        return "min-p must be from 0 to 1";
    if (!(options->repeat_penalty > 0 && isfinite(options->repeat_penalty)))
        return "the repetition penalty must be more than 0";
    if (!isfinite(options->presence_penalty) || !isfinite(options->frequency_penalty))
        return "the presence and frequency penalties must be numbers";
    return NULL;
}

clinfer_status sampler_create(const struct sampler_options *options, size_t count,
                              struct sampler **sampler, clinfer_error *error)
{
    *sampler = NULL;
    const char *problem = find_bad_option(options);
    if (problem)
        return FAIL(error, CLINFER_ERROR_INPUT, ACTION, "%s", problem);
    if (count == 0 || count > INT32_MAX)
        return FAIL(error, CLINFER_ERROR_INPUT, ACTION, "cannot choose among %zu tokens", count);
    struct sampler *created = malloc(sizeof *created);
    if (!created)
        return FAIL_MEMORY(error, ACTION);
    *created = (struct sampler){
        .options = *options,
        .random = options->seed,
        .count = count,
        .banned = calloc(options->banned_count + 1, sizeof *created->banned),
        .logits = calloc(count, sizeof *created->logits),
        .candidates = calloc(count, sizeof *created->candidates),
    };
    if (!created->banned || !created->logits || !created->candidates) {
        sampler_free(created);
        return FAIL_MEMORY(error, ACTION);
    }
    for (size_t i = 0; i < options->banned_count; i++)
        created->banned[i] = options->banned[i];
    created->options.banned = created->banned;
    *sampler = created;
    return CLINFER_OK;
}

void sampler_free(struct sampler *sampler)
{
    if (!sampler)
        return;
    free(sampler->banned);
    free(sampler->logits);
    free(sampler->candidates);
    free(sampler);
}

static bool has_token(const struct sampler *sampler, int32_t id)
{
    return id >= 0 && (size_t)id < sampler->count;
}

bool sampler_bans(const struct sampler *sampler, int32_t token)
{
    for (size_t i = 0; i < sampler->options.banned_count; i++)
        if (sampler->banned[i] == token)
            return true;
    return false;
}

static bool counts_choices(const struct sampler_options *options)
{
    return options->presence_penalty != 0 || options->frequency_penalty != 0;
}

/* The candidates are not in use yet, and lend their room for a count of each token. */
static void penalise_choices(struct sampler *sampler, const int32_t *chosen, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (has_token(sampler, chosen[i]))
            sampler->candidates[chosen[i]].id = 0;
    for (size_t i = 0; i < count; i++) {
        if (!has_token(sampler, chosen[i]))
            continue;
        bool first = sampler->candidates[chosen[i]].id++ == 0;
        sampler->logits[chosen[i]] -=
            sampler->options.frequency_penalty + (first ? sampler->options.presence_penalty : 0);
    }
}

static void adjust_logits(struct sampler *sampler, const float *logits, const int32_t *history,
                          size_t history_count)
{
    const struct sampler_options *options = &sampler->options;
    memcpy(sampler->logits, logits, sampler->count * sizeof *logits);
    size_t recent =
        options->repeat_penalty == 1 ? 0 : size_min(options->repeat_last_n, history_count);
    for (size_t i = history_count - recent; i < history_count; i++) {
        int32_t id = history[i];
        if (has_token(sampler, id))
            sampler->logits[id] = logits[id] > 0 ? logits[id] / options->repeat_penalty
                                                 : logits[id] * options->repeat_penalty;
    }
    size_t chosen = counts_choices(options) ? size_min(sampler->chosen_count, history_count) : 0;
    if (chosen)
        penalise_choices(sampler, history + history_count - chosen, chosen);
    for (size_t i = 0; i < options->banned_count; i++)
        if (has_token(sampler, options->banned[i]))
            sampler->logits[options->banned[i]] = -INFINITY;
}

static bool is_worse(struct candidate a, struct candidate b)
{
    return a.logit < b.logit || (a.logit == b.logit && a.id > b.id);
}

/* In a heap whose root is the worst candidate. */
static void sift_down(struct candidate *heap, size_t count, size_t index)
{
    struct candidate moved = heap[index];
    for (size_t child = 2 * index + 1; child < count; index = child, child = 2 * index + 1) {
        child += child + 1 < count && is_worse(heap[child + 1], heap[child]);
        if (!is_worse(heap[child], moved))
            break;
        heap[index] = heap[child];
    }
    heap[index] = moved;
}

/* Compilers turn this into vector code, as its length is fixed. */
static bool block_exceeds(const float *logits, float floor)
{
    int found = 0;
    for (size_t i = 0; i < SCAN_BLOCK; i++)
        found |= -(logits[i] > floor);
    return found;
}

/* The `limit` best tokens, in no particular order. The comparisons leave out NaN. */
static size_t gather(struct sampler *sampler, const float *logits, size_t limit)
{
    struct candidate *heap = sampler->candidates;
    size_t count = 0, id = 0;
    for (; id < sampler->count && count < limit; id++)
        if (logits[id] > -INFINITY)
            heap[count++] = (struct candidate){logits[id], (int32_t)id};
    if (id == sampler->count)
        return count;
    for (size_t i = count / 2; i--;)
        sift_down(heap, count, i);
    for (; id < sampler->count; id += SCAN_BLOCK) {
        size_t end = size_min(id + SCAN_BLOCK, sampler->count);
        if (end - id == SCAN_BLOCK && !block_exceeds(logits + id, heap[0].logit))
            continue;
        for (size_t at = id; at < end; at++) {
            if (logits[at] > heap[0].logit) {
                heap[0] = (struct candidate){logits[at], (int32_t)at};
                sift_down(heap, count, 0);
            }
        }
    }
    return count;
}

static int compare_best_first(const void *a, const void *b)
{
    const struct candidate *left = a, *right = b;
    return is_worse(*left, *right) - is_worse(*right, *left);
}

static size_t keep_from(struct sampler *sampler, size_t count, float floor)
{
    size_t kept = 0;
    for (size_t i = 0; i < count; i++)
        if (sampler->candidates[i].logit >= floor)
            sampler->candidates[kept++] = sampler->candidates[i];
    return kept;
}

static double weight_of(struct candidate candidate, float best, float temperature)
{
    return expf((candidate.logit - best) / temperature);
}

static double total_weight(const struct sampler *sampler, size_t count, float best,
                           float temperature)
{
    double total = 0;
    for (size_t i = 0; i < count; i++)
        total += weight_of(sampler->candidates[i], best, temperature);
    return total;
}

/* Top-p and min-p both keep a head of the ranking, so their order does not matter as long as top-p
 * measures against the `total` weight of all `count` tokens. No token below this floor is kept. */
static float likely_floor(const struct sampler_options *options, size_t count, float best,
                          double total)
{
    float floor = options->min_p > 0 ? best + logf(options->min_p) : -FLT_MAX;
    if (options->top_p == 1)
        return floor;
    /* Tokens below this weight cannot hold 1 - p even all together, so they need no sorting. */
    double negligible = fmin(0.5, total * (1 - options->top_p) / (double)count);
    return fmaxf(floor, best + (float)log(negligible));
}

static size_t keep_top_p(struct sampler *sampler, size_t count, float best, double total)
{
    if (sampler->options.top_p == 1)
        return count;
    qsort(sampler->candidates, count, sizeof *sampler->candidates, compare_best_first);
    double missing = total * sampler->options.top_p;
    size_t kept = 0;
    do
        missing -= weight_of(sampler->candidates[kept++], best, 1);
    while (kept < count && missing > 0);
    return kept;
}

static int32_t draw(struct sampler *sampler, size_t count, struct candidate best)
{
    float temperature = sampler->options.temperature;
    double left =
        random_unit(&sampler->random) * total_weight(sampler, count, best.logit, temperature);
    for (size_t i = 0; i < count; i++) {
        left -= weight_of(sampler->candidates[i], best.logit, temperature);
        if (left < 0)
            return sampler->candidates[i].id;
    }
    return best.id;
}

static int32_t draw_among_gathered(struct sampler *sampler, size_t count, struct candidate best)
{
    double total = total_weight(sampler, count, best.logit, 1);
    count = keep_from(sampler, count, likely_floor(&sampler->options, count, best.logit, total));
    return draw(sampler, keep_top_p(sampler, count, best.logit, total), best);
}

static size_t gather_from(struct sampler *sampler, const float *logits, float floor)
{
    size_t count = 0;
    float below = nextafterf(floor, -INFINITY);
    for (size_t id = 0; id < sampler->count; id += SCAN_BLOCK) {
        size_t end = size_min(id + SCAN_BLOCK, sampler->count);
        if (end - id == SCAN_BLOCK && !block_exceeds(logits + id, below))
            continue;
        for (size_t at = id; at < end; at++)
            if (logits[at] >= floor)
                sampler->candidates[count++] = (struct candidate){logits[at], (int32_t)at};
    }
    return count;
}

/* First a run of tokens is drawn by its weight, then one of them. */
static int32_t draw_among_all(struct sampler *sampler, const float *logits, struct candidate best)
{
    float temperature = sampler->options.temperature;
    size_t length = divide_up(sampler->count, RUNS * 16) * 16, start = 0;
    double weights[RUNS] = {0}, total = 0;
    for (size_t run = 0; run * length < sampler->count; run++) {
        size_t count = size_min(length, sampler->count - run * length);
        total += weights[run] = weigh_logits(logits + run * length, count, best.logit, temperature);
    }
    double left = random_unit(&sampler->random) * total;
    for (size_t run = 0; run < RUNS && left >= weights[run]; run++, start += length)
        left -= weights[run];
    for (size_t id = start; id < size_min(start + length, sampler->count); id++) {
        left -= logits[id] > -INFINITY ? expf((logits[id] - best.logit) / temperature) : 0;
        if (left < 0)
            return (int32_t)id;
    }
    return best.id;
}

static int32_t draw_without_top_k(struct sampler *sampler, const float *logits,
                                  struct candidate best)
{
    const struct sampler_options *options = &sampler->options;
    if (options->top_p == 1 && options->min_p == 0)
        return draw_among_all(sampler, logits, best);
    double total = options->top_p < 1 ? weigh_logits(logits, sampler->count, best.logit, 1) : 0;
    float floor = likely_floor(options, sampler->count, best.logit, total);
    /* Mostly a few tokens near the best hold p already, and then only they are sorted. */
    size_t count = 0;
    for (int depth = 1; options->top_p < 1 && !count && depth <= MAX_DEPTHS; depth++) {
        count = gather_from(sampler, logits, fmaxf(floor, best.logit - (float)depth * DEPTH_STEP));
        if (total_weight(sampler, count, best.logit, 1) < total * options->top_p)
            count = 0;
    }
    if (!count)
        count = gather_from(sampler, logits, floor);
    return draw(sampler, keep_top_p(sampler, count, best.logit, total), best);
}

/* Copying the logits takes as long as searching them, so `*logits` is replaced only if need be. */
static size_t gather_adjusted(struct sampler *sampler, const float **logits, const int32_t *history,
                              size_t history_count)
{
    const struct sampler_options *options = &sampler->options;
    bool ranks = options->temperature > 0 && options->top_k,
         weighs_all = options->temperature > 0 && !ranks;
    size_t limit = ranks ? options->top_k : 1;
    if (options->repeat_penalty == 1 && !counts_choices(options) &&
        !(weighs_all && options->banned_count)) {
        size_t count = gather(sampler, *logits, limit), allowed = 0;
        while (allowed < count && !sampler_bans(sampler, sampler->candidates[allowed].id))
            allowed++;
        if (allowed == count)
            return count;
    }
    adjust_logits(sampler, *logits, history, history_count);
    *logits = sampler->logits;
    return gather(sampler, *logits, limit);
}

float sampler_log_probability(struct sampler *sampler, const float *logits, int32_t token)
{
    float best = gather(sampler, logits, 1) ? sampler->candidates[0].logit : 0;
    return logits[token] - best - (float)log(weigh_logits(logits, sampler->count, best, 1));
}

clinfer_status sampler_choose(struct sampler *sampler, const float *logits, const int32_t *history,
                              size_t history_count, int32_t *token, clinfer_error *error)
{
    size_t count = gather_adjusted(sampler, &logits, history, history_count);
    if (count == 0)
        return FAIL(error, CLINFER_ERROR_FAILED, ACTION,
                    "the model gave no usable score to any token (all NaN or minus infinity)");
    struct candidate best = sampler->candidates[0];
    for (size_t i = 1; i < count; i++)
        if (is_worse(best, sampler->candidates[i]))
            best = sampler->candidates[i];
    if (sampler->options.temperature == 0 || isinf(best.logit))
        *token = best.id;
    else if (sampler->options.top_k)
        *token = count == 1 ? best.id : draw_among_gathered(sampler, count, best);
    else
        *token = draw_without_top_k(sampler, logits, best);
    sampler->chosen_count++;
    return CLINFER_OK;
}
