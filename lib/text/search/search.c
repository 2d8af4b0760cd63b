#include "text/search/search.h"

#include "base/sizes.h"

#include <math.h>
#include <stdlib.h>

/* One of a beam's successors may end, so it has one more than there are beams. */
#define MAX_CHOICES (SEARCH_MAX_WIDTH + 1)

struct successors {
    struct successor {
        double score;
        size_t parent;
        struct next_token choice;
    } items[SEARCH_MAX_WIDTH * MAX_CHOICES]; /* best first */
    size_t count;
};

clinfer_status search_create(const struct sampler_options *options, size_t vocabulary_size,
                             size_t width, size_t max_length, int32_t end, struct search **search,
                             clinfer_error *error)
{
    struct search *created = *search = calloc(1, sizeof *created);
    if (!created)
        return FAIL_MEMORY(error, "search");
    if (!width || width > SEARCH_MAX_WIDTH || !max_length || max_length > SEARCH_MAX_TOKENS)
        return FAIL(error, CLINFER_ERROR_INPUT, "search",
                    "it takes 1 to %d beams of 1 to %d tokens", SEARCH_MAX_WIDTH,
                    SEARCH_MAX_TOKENS);
    created->width = width;
    created->max_length = max_length;
    created->end = end;
    created->living = created->pools[0];
    created->living_count = 1;
    struct sampler_options scored = *options;
    scored.log_probabilities = true;
    return sampler_start(&created->sampler, &scored, vocabulary_size, error);
}

void search_free(struct search *search)
{
    if (search)
        sampler_release(&search->sampler);
    free(search);
}

static bool propose(struct search *search, size_t parent, float *logits,
                    struct successors *successors)
{
    const struct hypothesis *past = &search->living[parent];
    struct next_token choices[MAX_CHOICES];
    size_t count = sampler_choose(&search->sampler, logits,
                                  (struct history){past->tokens, past->count, past->count}, choices,
                                  search->width + (search->width > 1));
    for (size_t index = 0; index < count; index++) {
        double score = past->score + choices[index].log_probability;
        size_t place = successors->count++;
        for (; place > 0 && score > successors->items[place - 1].score; place--)
            successors->items[place] = successors->items[place - 1];
        successors->items[place] = (struct successor){score, parent, choices[index]};
    }
    return count > 0 && isfinite(choices[0].log_probability);
}

static void finish(struct search *search, const struct hypothesis *hypothesis, double score)
{
    struct hypothesis *best = &search->best;
    if (search->finished == search->width)
        return;
    if (search->finished++ == 0 || score / (double)size_max(hypothesis->count, 1) >
                                       best->score / (double)size_max(best->count, 1)) {
        *best = *hypothesis;
        best->score = score;
    }
}

bool search_advance(struct search *search, float *logits)
{
    struct successors successors = {0};
    size_t length = search->living[0].count + 1, count = 0;
    /* The empty hypothesis starts all the samples. */
    size_t draws = length == 1 && search->sampler.options.temperature > 0 ? search->width : 1;
    for (size_t turn = 0; turn < search->living_count * draws; turn++) {
        size_t parent = turn / draws;
        if (!propose(search, parent, logits + parent * search->sampler.count, &successors))
            return false;
    }
    struct hypothesis *next = search->pools[search->living == search->pools[0]];
    for (size_t index = 0; index < successors.count && count < search->width; index++) {
        const struct successor *successor = &successors.items[index];
        if (successor->choice.token == search->end) {
            finish(search, &search->living[successor->parent], successor->score);
            continue;
        }
        struct hypothesis *grown = &next[count++];
        *grown = search->living[successor->parent];
        grown->parent = successor->parent;
        grown->score = successor->score;
        grown->tokens[grown->count] = successor->choice.token;
        grown->log_probabilities[grown->count++] = successor->choice.log_probability;
    }
    for (size_t index = 0; length == search->max_length && index < count; index++)
        finish(search, &next[index], next[index].score);
    search->living = next;
    search->living_count =
        length == search->max_length || search->finished == search->width ? 0 : count;
    return true;
}
