#include "backend/opencl/tune/candidates.h"

#include "backend/opencl/tune/xgemm.h"

#include <string.h>

#define BIT(index) (1U << (index))
#define MATVEC(field) BIT(offsetof(struct matvec_shape, field) / sizeof(uint32_t))
#define MATMUL(field) BIT(offsetof(struct matmul_shape, field) / sizeof(uint32_t))
#define TILE(field) BIT(offsetof(struct gemm_shape, large.field) / sizeof(uint32_t))

/* A move doubles some numbers and halves others, and is also made backwards. Flags are flipped. */
struct move {
    uint32_t doubled, halved;
};

/* Those that matter most come first. Each list ends with an empty move. */
static const struct move matvec_moves[] = {
    {MATVEC(pairs), 0},
    {MATVEC(steps), 0},
    {MATVEC(lanes), MATVEC(steps)},
    {MATVEC(group), 0},
    {MATVEC(lanes), 0},
    {MATVEC(lanes) | MATVEC(pairs), 0},
    {MATVEC(tokens), 0},
    {0, 0},
};

static const struct move matmul_moves[] = {
    {MATMUL(outputs), 0},
    {MATMUL(tokens), 0},
    {MATMUL(depth), 0},
    {MATMUL(tokens), MATMUL(outputs)},
    {0, 0},
};

static const struct move gemm_moves[] = {
    {TILE(depth), 0},
    {TILE(rows), TILE(down)},
    {TILE(down), 0},
    {TILE(across), 0},
    {TILE(columns), 0},
    {TILE(rows), 0},
    {TILE(across), TILE(down)},
    {0, 0},
};

static const struct move xgemm_moves[] = {
    {BIT(XGEMM_MWG), 0},
    {BIT(XGEMM_NWG), 0},
    {BIT(XGEMM_KWG), 0},
    {BIT(XGEMM_VWM), 0},
    {BIT(XGEMM_VWN), 0},
    {BIT(XGEMM_MDIMA) | BIT(XGEMM_MDIMC), 0},
    {BIT(XGEMM_NDIMB) | BIT(XGEMM_NDIMC), 0},
    {BIT(XGEMM_STRM), 0},
    {BIT(XGEMM_STRN), 0},
    {BIT(XGEMM_SA) | BIT(XGEMM_SB), 0},
    {BIT(XGEMM_KWI), 0},
    {BIT(XGEMM_MDIMA), 0},
    {BIT(XGEMM_NDIMB), 0},
    {0, 0},
};

static const struct move *const moves[TUNED_COUNT] = {
    [TUNED_ONE_ROW] = matvec_moves, [TUNED_EIGHT_ROWS] = matvec_moves, [TUNED_BATCH] = matmul_moves,
    [TUNED_CLBLAST] = xgemm_moves,  [TUNED_GEMM] = gemm_moves,
};

/* CLBlast's own choice has no neighbours, as we do not know it. These are far apart. */
static const uint32_t likely_xgemm[][XGEMM_PARAMETERS] = {
    {0, 1, 16, 2, 16, 16, 128, 16, 16, 128, 1, 1, 1, 1, 4, 4},
    {0, 1, 32, 2, 16, 16, 128, 16, 8, 64, 1, 1, 1, 0, 4, 1},
    {0, 1, 32, 2, 16, 16, 64, 8, 8, 64, 1, 1, 0, 0, 4, 4},
    {0, 1, 32, 2, 8, 8, 64, 8, 8, 64, 0, 0, 0, 0, 4, 4},
};

static bool is_new(const struct candidates *candidates, const struct recipe *recipe)
{
    for (size_t index = 0; index < candidates->count; index++) {
        const struct recipe *tried = &candidates->tried[index].recipe;
        if (memcmp(tried->numbers, recipe->numbers, sizeof recipe->numbers) == 0)
            return false;
    }
    return tuning_admits(candidates->kind, recipe);
}

static bool next_likely(const struct candidates *candidates, struct recipe *next)
{
    *next = candidates->tried[0].recipe;
    memcpy(next->numbers, candidates->earlier_winner.numbers, sizeof next->numbers);
    if (is_new(candidates, next))
        return true;
    for (size_t index = 0; next->method == METHOD_CLBLAST && index < COUNT_OF(likely_xgemm);
         index++) {
        memcpy(next->numbers, likely_xgemm[index], sizeof next->numbers);
        if (is_new(candidates, next))
            return true;
    }
    return false;
}

static struct recipe moved(struct recipe recipe, struct move move)
{
    for (size_t index = 0; index < XGEMM_PARAMETERS; index++) {
        uint32_t *number = &recipe.numbers[index];
        if (!((move.doubled | move.halved) & BIT(index)))
            continue;
        if (recipe.method == METHOD_CLBLAST && xgemm_is_flag(index))
            *number = !*number;
        else
            *number = move.doubled & BIT(index) ? *number * 2 : *number / 2;
    }
    return recipe;
}

static bool next_neighbour(const struct candidates *candidates, const struct recipe *from,
                           struct recipe *next)
{
    for (const struct move *move = moves[candidates->kind]; move->doubled; move++) {
        const struct move ways[] = {*move, {move->halved, move->doubled}};
        for (size_t way = 0; way < COUNT_OF(ways); way++) {
            struct recipe neighbour = moved(*from, ways[way]);
            if (is_new(candidates, &neighbour)) {
                *next = neighbour;
                return true;
            }
        }
    }
    return false;
}

bool candidates_next(const struct candidates *candidates, struct recipe *next)
{
    if (candidates->count == MAX_CANDIDATES)
        return false;
    if (next_likely(candidates, next))
        return true;
    const struct candidate_shape *origin = NULL;
    for (size_t index = 0; index < candidates->count; index++) {
        const struct candidate_shape *tried = &candidates->tried[index];
        if ((!origin || tried->seconds < origin->seconds) &&
            next_neighbour(candidates, &tried->recipe, next))
            origin = tried;
    }
    return origin != NULL;
}

const struct candidate_shape *candidates_fastest(const struct candidates *candidates)
{
    const struct candidate_shape *fastest = candidates->tried;
    for (size_t index = 1; index < candidates->count; index++) {
        if (candidates->tried[index].seconds < fastest->seconds)
            fastest = &candidates->tried[index];
    }
    return fastest;
}
