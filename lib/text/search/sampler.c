#include "text/search/sampler.h"

#include "base/random.h"
#include "base/sizes.h"

#include <float.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#define ACTION "sampling"
#define RUNS 256
#define DEPTH_STEP 4.0F /* in logits below the best */
#define MAX_DEPTHS 3
#define MOST_IN_A_SUMMARY 128
#define FIRST_ASKED 8
#define SAFE_EXPONENT 60.0F /* fp32 sums of exp(logit) are accurate while the best is within it */
#define TOTAL_ERROR 1e-4    /* of such a sum, at most */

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
    for (size_t i = 0; i < options->bias_count; i++)
        if (!(options->biases[i].bias < INFINITY))
            return "a bias must be a number, or minus infinity";
    if (options->likeliest_count > CLINFER_MAX_LIKELIEST)
        return "too many of the likeliest tokens are asked for";
    return NULL;
}

clinfer_status sampler_start(struct sampler *sampler, const struct sampler_options *options,
                             size_t count, clinfer_error *error)
{
    *sampler = (struct sampler){.options = *options, .count = count};
    const char *problem = find_bad_option(options);
    if (problem)
        return FAIL(error, CLINFER_ERROR_INPUT, ACTION, "%s", problem);
    if (count == 0 || count > INT32_MAX)
        return FAIL(error, CLINFER_ERROR_INPUT, ACTION, "cannot choose among %zu tokens", count);
    sampler->logits = calloc(count, sizeof *sampler->logits);
    sampler->candidates = calloc(count, sizeof *sampler->candidates);
    sampler->biases = calloc(options->bias_count + 1, sizeof *sampler->biases);
    if (!sampler->logits || !sampler->candidates || !sampler->biases)
        return FAIL_MEMORY(error, ACTION);
    sampler->raises = options->repeat_penalty < 1 || options->frequency_penalty < 0 ||
                      options->frequency_penalty + options->presence_penalty < 0;
    for (size_t i = 0; i < options->bias_count; i++) {
        sampler->biases[i] = options->biases[i];
        sampler->raises |= options->biases[i].bias > 0;
    }
    sampler->options.biases = sampler->biases;
    return CLINFER_OK;
}

void sampler_release(struct sampler *sampler)
{
    free(sampler->logits);
    free(sampler->candidates);
    free(sampler->biases);
}

static bool has_token(const struct sampler *sampler, int32_t id)
{
    return id >= 0 && (size_t)id < sampler->count;
}

static bool is_banned(const struct sampler *sampler, int32_t token)
{
    for (size_t i = 0; i < sampler->options.banned_count; i++)
        if (sampler->options.banned[i] == token)
            return true;
    return false;
}

static bool counts_choices(const struct sampler_options *options)
{
    return options->presence_penalty != 0 || options->frequency_penalty != 0;
}

static size_t repeat_window(const struct sampler_options *options, struct history history)
{
    return options->repeat_penalty == 1 ? 0 : size_min(options->repeat_last_n, history.count);
}

/* The candidates are not in use yet, and lend their room for a count of each token. */
static void penalise(struct sampler *sampler, struct history history, size_t latest, float factor,
                     float presence, float frequency)
{
    for (size_t i = history.count - latest; i < history.count; i++)
        if (has_token(sampler, history.tokens[i]))
            sampler->candidates[history.tokens[i]].id = 0;
    for (size_t i = history.count - latest; i < history.count; i++) {
        if (!has_token(sampler, history.tokens[i]))
            continue;
        float *logit = &sampler->logits[history.tokens[i]];
        if (sampler->candidates[history.tokens[i]].id++ == 0)
            *logit = (*logit > 0 ? *logit / factor : *logit * factor) - (frequency + presence);
        else
            *logit -= frequency;
    }
}

static void adjust_logits(struct sampler *sampler, struct history history)
{
    const struct sampler_options *options = &sampler->options;
    for (size_t i = 0; i < options->bias_count; i++)
        if (has_token(sampler, options->biases[i].token))
            sampler->logits[options->biases[i].token] += options->biases[i].bias;
    penalise(sampler, history, repeat_window(options, history), options->repeat_penalty, 0, 0);
    penalise(sampler, history, counts_choices(options) ? history.generated : 0, 1,
             options->presence_penalty, options->frequency_penalty);
    for (size_t i = 0; i < options->banned_count; i++)
        if (has_token(sampler, options->banned[i]))
            sampler->logits[options->banned[i]] = -INFINITY;
}

static bool is_worse(struct scored_token a, struct scored_token b)
{
    return a.logit < b.logit || (a.logit == b.logit && a.id > b.id);
}

/* In a heap whose root is the worst candidate. */
static void sift_down(struct scored_token *heap, size_t count, size_t index)
{
    struct scored_token moved = heap[index];
    for (size_t child = 2 * index + 1; child < count; index = child, child = 2 * index + 1) {
        child += child + 1 < count && is_worse(heap[child + 1], heap[child]);
        if (!is_worse(heap[child], moved))
            break;
        heap[index] = heap[child];
    }
    heap[index] = moved;
}

/* The `limit` best tokens from `floor` up, in no particular order. NaN is left out. */
static size_t gather(struct sampler *sampler, const float *logits, float floor, size_t limit)
{
    struct scored_token *heap = sampler->candidates;
    size_t count = 0, id = 0, end = sampler->count;
    float below = nextafterf(floor, -INFINITY);
    for (; count < limit && (id = logits_find_above(logits, id, end, below)) < end; id++)
        heap[count++] = (struct scored_token){logits[id], (int32_t)id};
    if (id == end)
        return count;
    for (size_t i = count / 2; i--;)
        sift_down(heap, count, i);
    for (; (id = logits_find_above(logits, id, end, heap[0].logit)) < end; id++) {
        heap[0] = (struct scored_token){logits[id], (int32_t)id};
        sift_down(heap, count, 0);
    }
    return count;
}

static int compare_best_first(const void *a, const void *b)
{
    const struct scored_token *left = a, *right = b;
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

static double weight_of(struct scored_token candidate, float best, float temperature)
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

/* How many of the sorted candidates top-p keeps of the `total` weight; above `count` if they do not
 * hold enough of it. */
static size_t nucleus_size(const struct sampler *sampler, size_t count, double total)
{
    double missing = total * sampler->options.top_p;
    size_t kept = 0;
    do
        missing -= weight_of(sampler->candidates[kept++], sampler->candidates[0].logit, 1);
    while (kept < count && missing > 0);
    return kept + (missing > 0);
}

/* Where top-p's cut lies depends on how much weight a constraint leaves in all the row. */
static bool cut_is_costly(const struct sampler_options *options)
{
    return options->mask && options->top_p < 1;
}

/* Reservoir sampling among the first `count` candidates. A seed's pick is also its pick among any
 * fewer that include it, so mostly the cut need not be known exactly. */
static size_t pick_in_order(const struct sampler *sampler, size_t count, uint64_t *seed)
{
    uint64_t draws = random_next(seed);
    double sum = 0, replaced_above = 0;
    size_t pick = 0;
    for (size_t i = 0; i < count; i++) {
        sum += weight_of(sampler->candidates[i], sampler->candidates[0].logit,
                         sampler->options.temperature);
        if (sum > replaced_above) {
            pick = i;
            replaced_above = sum / (1 - random_unit(&draws));
        }
    }
    return pick;
}

/* Sorted, so that a seed's draw does not depend on how the candidates were found. */
static int32_t draw(struct sampler *sampler, size_t count, struct scored_token best, double total)
{
    qsort(sampler->candidates, count, sizeof *sampler->candidates, compare_best_first);
    if (sampler->options.top_p < 1)
        count = size_min(count, nucleus_size(sampler, count, total));
    if (cut_is_costly(&sampler->options))
        return sampler->candidates[pick_in_order(sampler, count, &sampler->options.seed)].id;
    float temperature = sampler->options.temperature;
    double left =
        random_unit(&sampler->options.seed) * total_weight(sampler, count, best.logit, temperature);
    for (size_t i = 0; i < count; i++) {
        left -= weight_of(sampler->candidates[i], best.logit, temperature);
        if (left < 0)
            return sampler->candidates[i].id;
    }
    return best.id;
}

static int32_t draw_among_gathered(struct sampler *sampler, size_t count, struct scored_token best)
{
    /* A summary cannot tell that a constraint leaves only one token, so that is a draw too. */
    bool draws = sampler->options.allows && sampler->options.temperature > 0;
    if ((count == 1 && !draws) || isinf(best.logit))
        return best.id;
    double total = total_weight(sampler, count, best.logit, 1);
    count = keep_from(sampler, count, likely_floor(&sampler->options, count, best.logit, total));
    return draw(sampler, count, best, total);
}

/* First a run of tokens is drawn by its weight, then one of them. */
static int32_t draw_among_all(struct sampler *sampler, const float *logits,
                              struct scored_token best)
{
    float temperature = sampler->options.temperature;
    size_t length = divide_up(sampler->count, RUNS * 16) * 16, start = 0;
    double weights[RUNS] = {0}, total = 0;
    for (size_t run = 0; run * length < sampler->count; run++) {
        size_t count = size_min(length, sampler->count - run * length);
        total += weights[run] = logits_weigh(logits + run * length, count, best.logit, temperature);
    }
    double left = random_unit(&sampler->options.seed) * total;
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
                                  struct scored_token best)
{
    const struct sampler_options *options = &sampler->options;
    if (isinf(best.logit))
        return best.id;
    if (options->top_p == 1 && options->min_p == 0)
        return draw_among_all(sampler, logits, best);
    double total = options->top_p < 1 ? logits_weigh(logits, sampler->count, best.logit, 1) : 0;
    float floor = likely_floor(options, sampler->count, best.logit, total);
    /* Mostly a few tokens near the best hold p already, and then only they are sorted. */
    size_t count = 0;
    for (int depth = 1; options->top_p < 1 && !count && depth <= MAX_DEPTHS; depth++) {
        count =
            gather(sampler, logits, fmaxf(floor, best.logit - (float)depth * DEPTH_STEP), SIZE_MAX);
        if (total_weight(sampler, count, best.logit, 1) < total * options->top_p)
            count = 0;
    }
    if (!count)
        count = gather(sampler, logits, floor, SIZE_MAX);
    return draw(sampler, count, best, total);
}

/* Copying the logits takes as long as searching them, so `*logits` is replaced only if need be. */
static size_t gather_adjusted(struct sampler *sampler, const float **logits, struct history history,
                              size_t limit, bool masks)
{
    const struct sampler_options *options = &sampler->options;
    bool weighs_all = options->temperature > 0 && !options->top_k;
    if (options->repeat_penalty == 1 && !counts_choices(options) && !options->bias_count &&
        !masks && !(weighs_all && options->banned_count)) {
        size_t count = gather(sampler, *logits, -FLT_MAX, limit), allowed = 0;
        while (allowed < count && !is_banned(sampler, sampler->candidates[allowed].id))
            allowed++;
        if (allowed == count)
            return count;
    }
    *logits = memcpy(sampler->logits, *logits, sampler->count * sizeof **logits);
    if (masks)
        options->mask(options->constraint, history, sampler->logits);
    adjust_logits(sampler, history);
    return gather(sampler, *logits, -FLT_MAX, limit);
}

/* `best` is in order, and `offset` makes log-probabilities of its logits. */
static void note_likeliest(struct sampler *sampler, const struct scored_token *best, size_t count,
                           float offset)
{
    sampler->likeliest_count = size_min(count, sampler->options.likeliest_count);
    for (size_t i = 0; i < sampler->likeliest_count; i++)
        sampler->likeliest[i] = (clinfer_likely_token){best[i].id, best[i].logit - offset};
}

static size_t gather_in_order(struct sampler *sampler, const float *logits, size_t limit)
{
    size_t count = limit ? gather(sampler, logits, -FLT_MAX, limit) : 0;
    qsort(sampler->candidates, count, sizeof *sampler->candidates, compare_best_first);
    return count;
}

static size_t choose_from_row(struct sampler *sampler, const float *logits, struct history history,
                              struct next_token *choices, size_t most, bool masks)
{
    const struct sampler_options *options = &sampler->options;
    bool greedy = options->temperature == 0;
    const float *adjusted = logits;
    size_t count = gather_adjusted(sampler, &adjusted, history,
                                   greedy ? most : size_max(options->top_k, 1), masks);
    if (count == 0)
        return 0;
    struct scored_token *candidates = sampler->candidates, best = candidates[0];
    for (size_t i = 1; i < count; i++)
        if (is_worse(best, candidates[i]))
            best = candidates[i];
    if (greedy)
        qsort(candidates, count, sizeof *candidates, compare_best_first);
    else
        candidates[0].id = options->top_k ? draw_among_gathered(sampler, count, best)
                                          : draw_without_top_k(sampler, adjusted, best);
    count = greedy ? count : 1;
    if (options->log_probabilities && adjusted != logits)
        best = logits_best(logits, sampler->count);
    float offset =
        options->log_probabilities ? logits_log_sum_exp(logits, sampler->count, best.logit) : 0;
    for (size_t i = 0; i < count; i++)
        choices[i] = (struct next_token){candidates[i].id, logits[candidates[i].id] - offset};
    note_likeliest(sampler, candidates, gather_in_order(sampler, logits, options->likeliest_count),
                   offset);
    return count;
}

static size_t kept_count(const struct sampler_options *options)
{
    return options->temperature == 0 ? 1 : options->top_k;
}

/* Biased, penalised and banned tokens, each of which may make way for another. */
static size_t lowered_count(const struct sampler_options *options, struct history history)
{
    size_t counted = counts_choices(options) ? history.generated : 0;
    return options->bias_count + options->banned_count +
           size_max(repeat_window(options, history), counted);
}

static bool keeps_all(const struct sampler_options *options)
{
    return !kept_count(options) && options->top_p == 1 && options->min_p == 0;
}

/* A token that is raised could come from anywhere. */
static bool needs_whole_row(const struct sampler *sampler)
{
    const struct sampler_options *options = &sampler->options;
    return (options->mask && !options->allows) || sampler->raises ||
           kept_count(options) > MOST_IN_A_SUMMARY || keeps_all(options);
}

static bool needs_total(const struct sampler_options *options)
{
    return options->log_probabilities || (!kept_count(options) && options->top_p < 1);
}

struct logits_wanted sampler_wants(const struct sampler *sampler, struct history history)
{
    const struct sampler_options *options = &sampler->options;
    if (needs_whole_row(sampler))
        return (struct logits_wanted){SIZE_MAX, false};
    size_t kept = kept_count(options);
    size_t count = kept && !options->allows ? kept + 1 + lowered_count(options, history) : SIZE_MAX;
    count = size_max(count, options->likeliest_count);
    return (struct logits_wanted){size_min(count, MOST_IN_A_SUMMARY), needs_total(options)};
}

/* With no top-k, or fewer candidates than it keeps: the token, or -1 if the others may matter. */
static int32_t draw_from_head(struct sampler *sampler, struct logits_summary summary, size_t count,
                              struct history history)
{
    const struct sampler_options *options = &sampler->options;
    struct scored_token best = sampler->candidates[0], last = summary.best[summary.count - 1];
    /* The weight that top-p measures against is at most `total`, and `doubt` less at least. */
    double doubt = (double)size_less(options->top_k, count) * weight_of(last, best.logit, 1);
    double total = total_weight(sampler, count, best.logit, 1) + doubt;
    bool accurate = true;
    if (!options->top_k && options->top_p < 1) {
        double all = summary.total * exp(-(double)best.logit), outside = all;
        total = 0;
        for (size_t i = 0; i < summary.count; i++) {
            outside -= weight_of(summary.best[i], best.logit, 1);
            total += expf(sampler->logits[summary.best[i].id] - best.logit);
        }
        /* Tokens outside the summary may have been lowered too, by at most their whole weight. */
        size_t lowered = options->allows ? sampler->count : lowered_count(options, history);
        doubt = (double)lowered * weight_of(last, best.logit, 1);
        if (options->allows)
            outside = doubt = fmin(doubt, fmax(outside, 0) + all * TOTAL_ERROR);
        else
            accurate = best.logit > summary.best[0].logit - DEPTH_STEP;
        total += outside;
    }
    float floor = options->min_p > 0 ? best.logit + logf(options->min_p) : -FLT_MAX;
    count = keep_from(sampler, count, floor);
    bool complete = floor > last.logit;
    if (options->top_p < 1) {
        size_t most = nucleus_size(sampler, count, total);
        size_t least = size_min(nucleus_size(sampler, count, total - doubt), count);
        complete = (complete || most <= count) && accurate;
        most = size_min(most, count);
        uint64_t seed = options->seed;
        complete &=
            cut_is_costly(options) ? pick_in_order(sampler, most, &seed) < least : most == least;
    }
    return complete ? draw(sampler, count, best, total) : -1;
}

static bool choose_from_summary(struct sampler *sampler, struct logits_summary summary,
                                struct history history, struct next_token *choice)
{
    const struct sampler_options *options = &sampler->options;
    const struct scored_token *best = summary.best;
    if (!summary.count || needs_whole_row(sampler) || !isfinite(best->logit) ||
        (needs_total(options) && !(fabsf(best->logit) < SAFE_EXPONENT && summary.total > 0)))
        return false;
    for (size_t i = 0; i < summary.count; i++) {
        if (!has_token(sampler, best[i].id))
            return false;
        bool allowed = !options->allows || options->allows(options->constraint, best[i].id);
        sampler->logits[best[i].id] = allowed ? best[i].logit : -INFINITY;
    }
    adjust_logits(sampler, history);
    struct scored_token *candidates = sampler->candidates;
    for (size_t i = 0; i < summary.count; i++)
        candidates[i] = (struct scored_token){sampler->logits[best[i].id], best[i].id};
    /* No token outside the summary is above its last. */
    size_t kept = kept_count(options);
    size_t count =
        keep_from(sampler, summary.count, nextafterf(best[summary.count - 1].logit, INFINITY));
    if (!count || summary.count < size_min(options->likeliest_count, sampler->count))
        return false;
    qsort(candidates, count, sizeof *candidates, compare_best_first);
    *choice = (struct next_token){.token = kept && count >= kept
                                               ? draw_among_gathered(sampler, kept, candidates[0])
                                               : draw_from_head(sampler, summary, count, history)};
    if (!options->log_probabilities)
        return choice->token >= 0;
    float offset = (float)log(summary.total);
    for (size_t i = 0; i < summary.count; i++)
        if (best[i].id == choice->token)
            choice->log_probability = best[i].logit - offset;
    note_likeliest(sampler, best, summary.count, offset);
    return choice->token >= 0;
}

/* Asking a constraint takes time, and mostly the best few decide. */
static bool choose_from_fewest(struct sampler *sampler, struct logits_summary summary,
                               struct history history, struct next_token *choice)
{
    struct logits_summary head = summary;
    for (head.count = FIRST_ASKED; sampler->options.allows && head.count < summary.count;
         head.count *= 4)
        if (choose_from_summary(sampler, head, history, choice))
            return true;
    return choose_from_summary(sampler, summary, history, choice);
}

bool sampler_choose_from_summary(struct sampler *sampler, struct logits_summary summary,
                                 struct history history, struct next_token *choice)
{
    bool chosen = choose_from_fewest(sampler, summary, history, choice);
    sampler->summary_failed = !chosen && summary.count >= MOST_IN_A_SUMMARY;
    return chosen;
}

/* Masks only if it must. Cutting the ranking depends on what is masked, so that choice is tried
 * from a summary. Without a cut, a draw that is allowed has the masked distribution already. */
static bool choose_unmasked(struct sampler *sampler, const float *logits, struct history history,
                            struct next_token *choice)
{
    const struct sampler_options *options = &sampler->options;
    if (keeps_all(options) || options->temperature == 0)
        return choose_from_row(sampler, logits, history, choice, 1, false) &&
               options->allows(options->constraint, choice->token);
    /* Weighing the row takes longer than masking it. */
    if (needs_whole_row(sampler) || needs_total(options))
        return false;
    struct scored_token best[MOST_IN_A_SUMMARY];
    struct logits_summary summary = {best, gather_in_order(sampler, logits, COUNT_OF(best)), 0};
    memcpy(best, sampler->candidates, summary.count * sizeof *best);
    return choose_from_fewest(sampler, summary, history, choice);
}

size_t sampler_choose(struct sampler *sampler, float *logits, struct history history,
                      struct next_token *choices, size_t most)
{
    const struct sampler_options *options = &sampler->options;
    bool tries = options->allows && most == 1 && !sampler->summary_failed;
    sampler->summary_failed = false;
    if (tries && choose_unmasked(sampler, logits, history, choices))
        return 1;
    bool masks_copy = options->allows && options->log_probabilities;
    if (options->mask && !masks_copy)
        options->mask(options->constraint, history, logits);
    return choose_from_row(sampler, logits, history, choices, most, masks_copy);
}
