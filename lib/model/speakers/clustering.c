/* Agglomerative clustering by the cosine between centroids. Groups that the segmentation heard as
 * different voices count as further apart. A long recording is reduced a block of groups at a time,
 * so no table has a row for every embedding. */
#include "model/speakers/clustering.h"

#include "base/sizes.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#define BLOCK ((size_t)2 * CLINFER_MAX_SPEAKERS)
#define NONE SIZE_MAX
#define DEFAULT_THRESHOLD 0.45
#define COST_OF_PARTING 0.25F /* for groups that were different voices wherever they met */
#define LEAST_MARGIN 0.02F
#define DOUBT 4 /* square seconds of meetings, below which that counts little */
/* Less speech than this makes no speaker. It grows with the recording, as stray sounds do. */
#define LEAST_SECONDS(total) fminf(2.5F + (total) / 1000, 10)

/* Each member adds up when groups merge. */
struct relation {
    float dot, met, parted;
};

struct merge {
    size_t kept, joined;
};

struct block {
    size_t count;
    bool is_weighted; /* as in Ward's method, so that light groups go first */
    size_t groups[BLOCK], nearest[BLOCK];
    float seconds[BLOCK], distances[BLOCK]; /* no seconds once it has joined another */
    struct merge merges[BLOCK];
    struct relation relations[BLOCK][BLOCK];
};

/* A group is named after one of its embeddings. */
struct group {
    size_t parent, place; /* in the block, or NONE */
    float seconds, margin;
    unsigned speaker;
};

struct clustering {
    struct voices *voices;
    struct group *groups;
    float *sums;    /* of each group's embeddings, times their seconds */
    size_t *living; /* in the order of time */
    size_t living_count;
    struct block *block;
};

static float dot(const float *a, const float *b, size_t width)
{
    float sums[8] = {0};
    size_t i = 0;
    for (; i + 8 <= width; i += 8) {
        for (size_t lane = 0; lane < 8; lane++)
            sums[lane] += a[i + lane] * b[i + lane];
    }
    for (; i < width; i++)
        sums[0] += a[i] * b[i];
    return sums[0] + sums[1] + sums[2] + sums[3] + sums[4] + sums[5] + sums[6] + sums[7];
}

static float *sum_of(const struct clustering *all, size_t group)
{
    return all->sums + group * all->voices->width;
}

static size_t place_of(struct clustering *all, const struct phrase *phrase)
{
    struct group *groups = all->groups;
    size_t group = phrase->embedding;
    while (groups[group].parent != group)
        group = groups[group].parent = groups[groups[group].parent].parent;
    return groups[group].place;
}

static void count_meetings(struct clustering *all)
{
    const struct phrase *phrases = all->voices->phrases;
    for (size_t i = 0; i < all->voices->phrase_count; i++) {
        size_t a = place_of(all, &phrases[i]);
        for (size_t j = i; a != NONE && j-- > 0 && phrases[j].window == phrases[i].window;) {
            size_t b = place_of(all, &phrases[j]);
            if (b == NONE)
                continue;
            struct relation *relation = &all->block->relations[a][b];
            relation->met += phrases[i].seconds * phrases[j].seconds;
            if (phrases[i].bit != phrases[j].bit)
                relation->parted += phrases[i].seconds * phrases[j].seconds;
            all->block->relations[b][a] = *relation;
        }
    }
}

static float distance(const struct block *block, size_t a, size_t b)
{
    const struct relation *between = &block->relations[a][b];
    float lengths = sqrtf(block->relations[a][a].dot * block->relations[b][b].dot);
    float plain = 1 - (lengths > 0 ? between->dot / lengths : 0) +
                  COST_OF_PARTING * between->parted / (between->met + DOUBT);
    return block->is_weighted ? plain / (1 / block->seconds[a] + 1 / block->seconds[b]) : plain;
}

static void consider(struct block *block, size_t a, size_t b)
{
    float found = a != b && block->seconds[b] > 0 ? distance(block, a, b) : INFINITY;
    if (found < block->distances[a]) {
        block->distances[a] = found;
        block->nearest[a] = b;
    }
}

static void find_nearest(struct block *block, size_t a)
{
    block->distances[a] = INFINITY;
    for (size_t b = 0; b < block->count && block->seconds[a] > 0; b++)
        consider(block, a, b);
}

static void fill_block(struct clustering *all, const size_t *groups, size_t count, bool is_weighted)
{
    struct block *block = all->block;
    block->count = count;
    block->is_weighted = is_weighted;
    for (size_t a = 0; a < count; a++) {
        block->groups[a] = groups[a];
        block->seconds[a] = all->groups[groups[a]].seconds;
        all->groups[groups[a]].place = a;
        for (size_t b = 0; b <= a; b++)
            block->relations[a][b] = block->relations[b][a] = (struct relation){
                .dot = dot(sum_of(all, groups[a]), sum_of(all, groups[b]), all->voices->width)};
    }
    count_meetings(all);
    for (size_t a = 0; a < count; a++) {
        all->groups[groups[a]].place = NONE;
        find_nearest(block, a);
    }
}

static void merge_in_block(struct block *block, struct merge merge)
{
    size_t a = merge.kept, b = merge.joined;
    float own =
        block->relations[a][a].dot + 2 * block->relations[a][b].dot + block->relations[b][b].dot;
    for (size_t other = 0; other < block->count; other++) {
        struct relation x = block->relations[a][other], y = block->relations[b][other];
        block->relations[a][other] = block->relations[other][a] =
            (struct relation){x.dot + y.dot, x.met + y.met, x.parted + y.parted};
    }
    block->relations[a][a].dot = own;
    block->seconds[a] += block->seconds[b];
    block->seconds[b] = 0;
    for (size_t other = 0; other < block->count; other++) {
        if (other == a || other == b || block->nearest[other] == a || block->nearest[other] == b)
            find_nearest(block, other);
        else if (block->seconds[other] > 0)
            consider(block, other, a);
    }
}

/* Lists the merges, nearest first, until `fewest` groups are left. Returns their number. */
static size_t plan_merges(struct block *block, size_t fewest, double threshold)
{
    size_t count = 0;
    for (; count + fewest < block->count; count++) {
        size_t best = 0;
        for (size_t a = 1; a < block->count; a++)
            best = block->distances[a] < block->distances[best] ? a : best;
        if (!(block->distances[best] < threshold))
            break;
        block->merges[count] = (struct merge){size_min(best, block->nearest[best]),
                                              size_max(best, block->nearest[best])};
        merge_in_block(block, block->merges[count]);
    }
    return count;
}

/* Sets the block's seconds to those after its first `count` merges. Returns how many groups have
 * more than `least`. */
static size_t replay(const struct clustering *all, size_t count, float least)
{
    struct block *block = all->block;
    for (size_t a = 0; a < block->count; a++)
        block->seconds[a] = all->groups[block->groups[a]].seconds;
    for (const struct merge *merge = block->merges; merge < block->merges + count; merge++) {
        block->seconds[merge->kept] += block->seconds[merge->joined];
        block->seconds[merge->joined] = 0;
    }
    size_t heavy = 0;
    for (size_t a = 0; a < block->count; a++)
        heavy += block->seconds[a] > least;
    return heavy;
}

/* Makes those merges, and writes up to `most` of the heaviest groups above `least` to `out`. */
static size_t commit(struct clustering *all, size_t count, float least, size_t most, size_t *out)
{
    struct block *block = all->block;
    replay(all, count, least);
    for (const struct merge *merge = block->merges; merge < block->merges + count; merge++) {
        size_t kept = block->groups[merge->kept], joined = block->groups[merge->joined];
        all->groups[joined].parent = kept;
        all->groups[kept].seconds += all->groups[joined].seconds;
        for (size_t i = 0; i < all->voices->width; i++)
            sum_of(all, kept)[i] += sum_of(all, joined)[i];
    }
    size_t written = 0;
    for (size_t a = 0; a < block->count; a++) {
        size_t rank = 0;
        for (size_t b = 0; b < block->count; b++)
            rank += b < a ? block->seconds[b] >= block->seconds[a]
                          : block->seconds[b] > block->seconds[a];
        if (block->seconds[a] > least && rank < most)
            out[written++] = block->groups[a];
    }
    return written;
}

static void halve(struct clustering *all, double threshold)
{
    size_t kept = 0;
    for (size_t first = 0; first < all->living_count; first += BLOCK) {
        fill_block(all, all->living + first, size_min(BLOCK, all->living_count - first), false);
        size_t merges = plan_merges(all->block, BLOCK / 2, threshold);
        kept += commit(all, merges, 0, BLOCK / 2, all->living + kept);
    }
    all->living_count = kept;
}

/* For `fewest` speakers, it takes back merges, and then asks for less speech from each. */
static void find_speakers(struct clustering *all, double threshold, float least, size_t fewest)
{
    fill_block(all, all->living, all->living_count, false);
    size_t planned = plan_merges(all->block, 1, threshold), merges = planned;
    while (replay(all, merges, least) < size_min(fewest, all->living_count)) {
        if (merges-- == 0) {
            least = least > 0.5F ? least / 2 : 0;
            merges = planned;
        }
    }
    all->living_count = commit(all, merges, least, BLOCK, all->living);
}

static void limit_speakers(struct clustering *all, size_t most)
{
    fill_block(all, all->living, all->living_count, true);
    all->living_count = commit(all, plan_merges(all->block, most, INFINITY), 0, most, all->living);
}

/* Every embedding goes to the nearest centroid, also one whose own group was dropped. */
static void assign(struct clustering *all)
{
    struct voices *voices = all->voices;
    float lengths[CLINFER_MAX_SPEAKERS];
    for (size_t speaker = 0; speaker < all->living_count; speaker++) {
        const float *sum = sum_of(all, all->living[speaker]);
        lengths[speaker] = sqrtf(dot(sum, sum, voices->width));
    }
    for (size_t i = 0; i < voices->embedding_count; i++) {
        float best = -1, second = -1;
        for (unsigned speaker = 0; speaker < all->living_count; speaker++) {
            float likeness = dot(voices->embeddings + i * voices->width,
                                 sum_of(all, all->living[speaker]), voices->width) /
                             lengths[speaker];
            likeness = isfinite(likeness) ? likeness : -1;
            second = fmaxf(second, fminf(best, likeness));
            if (likeness > best) {
                best = likeness;
                all->groups[i].speaker = speaker;
            }
        }
        all->groups[i].margin = best - second + LEAST_MARGIN;
    }
    for (size_t i = 0; i < voices->phrase_count; i++) {
        struct phrase *phrase = &voices->phrases[i];
        phrase->speaker = all->groups[phrase->embedding].speaker;
        phrase->margin = all->groups[phrase->embedding].margin;
    }
}

/* Speech counts once, however many windows hold it. Returns all of its seconds. */
static float weigh(struct clustering *all)
{
    const struct voices *voices = all->voices;
    for (size_t i = 0; i < voices->phrase_count; i++) {
        const struct phrase *phrase = &voices->phrases[i];
        size_t middle = phrase->window * STEP_FRAMES + (phrase->first + phrase->end) / 2U;
        size_t windows = size_min(middle / STEP_FRAMES + 1, voices->window_count) -
                         divide_up(size_less(middle + 1, WINDOW_FRAMES), STEP_FRAMES);
        all->groups[phrase->embedding].seconds += phrase->seconds / (float)size_max(windows, 1);
    }
    float total = 0;
    for (size_t i = 0; i < voices->embedding_count; i++) {
        struct group *group = &all->groups[i];
        *group = (struct group){.parent = i, .place = NONE, .seconds = group->seconds};
        for (size_t j = 0; j < voices->width; j++)
            sum_of(all, i)[j] = group->seconds * voices->embeddings[i * voices->width + j];
        if (group->seconds > 0)
            all->living[all->living_count++] = i;
        total += group->seconds;
    }
    return total;
}

bool cluster_voices(struct voices *voices, const clinfer_diarization_options *options)
{
    if (!voices->embedding_count)
        return true;
    struct clustering all = {
        .voices = voices,
        .groups = calloc(voices->embedding_count, sizeof *all.groups),
        .sums = calloc(voices->embedding_count, voices->width * sizeof *all.sums),
        .living = calloc(voices->embedding_count, sizeof *all.living),
        .block = calloc(1, sizeof *all.block),
    };
    bool has_memory = all.groups && all.sums && all.living && all.block;
    if (has_memory) {
        double threshold = options->threshold > 0 ? options->threshold : DEFAULT_THRESHOLD;
        float total = weigh(&all);
        while (all.living_count > BLOCK)
            halve(&all, threshold);
        find_speakers(&all, threshold, LEAST_SECONDS(total), size_max(options->min_speakers, 1));
        limit_speakers(&all, options->max_speakers ? options->max_speakers : CLINFER_MAX_SPEAKERS);
        assign(&all);
    }
    free(all.groups);
    free(all.sums);
    free(all.living);
    free(all.block);
    return has_memory;
}
