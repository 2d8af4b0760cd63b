/* Norms of whole rows, for kernels in which a team of work-items takes each row. */
#include "common.cl"

#define ROW_BUFFERS(only)                                                                          \
    global const float *only x, global const float *only weight, global const float *only bias
#ifndef NORM_FLAGS
#define NORM_FLAGS args.flags
#endif

#define TEAM_LANE ((uint)get_local_id(0) & (args.lanes - 1))
/* Teams past the last row repeat it, and write nothing. */
#define TEAM_ROW ((uint)get_global_id(0) / args.lanes)
#define ROW_START (min(TEAM_ROW, args.rows - 1) * args.width)

/* Reads of so many rounds are on their way together. */
#define ROUNDS 4
#define for_each_run(column, size, end)                                                            \
    for (uint first = (size)*TEAM_LANE; first < (end); first += (size)*ROUNDS * args.lanes)        \
        unrolled_for (uint turn = 0, column = first; turn < ROUNDS;                                \
                      turn++, column += (size)*args.lanes)
#define for_each_quad(column) for_each_run(column, 4, args.width)

/* Without a branch around the read, where rows are whole vectors. */
INLINE float4 row_quad(global const float *row, uint column, uint width)
{
#if defined(RAGGED) && !RAGGED
    const float4 quad = *(global const float4 *)(row + min(column, width - 4));
    return column < width ? quad : (float4)(0.0f);
#else
    return load_quad(row, column, width);
#endif
}

typedef struct {
    float mean, factor;
    float largest; /* no normed value is larger */
} moments;

INLINE float4 centred_quad(struct norm_args args, global const float *x, float mean, uint column)
{
    const float4 quad = row_quad(x, column, args.width) - mean;
    return select((float4)(0.0f), quad, column + (uint4)(0, 1, 2, 3) < (uint4)(args.width));
}

INLINE moments measure_row(struct norm_args args, ROW_BUFFERS(), local float4 *scratch)
{
    moments row = {0.0f, 1.0f, 0.0f};
    float4 own = 0.0f;
    if (args.centre) {
        for_each_quad(column) own.x += sum4(row_quad(x, column, args.width));
        row.mean = team_sum_and_largest(scratch, args.lanes, own).x / args.width;
        own.x = 0.0f;
    }
    for_each_quad(column)
    {
        float4 quad = centred_quad(args, x, row.mean, column);
        own.x = dot_add(quad, quad, own.x);
        if (NORM_FLAGS & HAS_NORM)
            quad *= row_quad(weight, column, args.width);
        own.y = fmax(own.y, max4(fabs(quad)));
        if (NORM_FLAGS & HAS_NORM_BIAS)
            own.z = fmax(own.z, max4(fabs(row_quad(bias, column, args.width))));
    }
    own = team_sum_and_largest(scratch, args.lanes, own);
    if (NORM_FLAGS & HAS_NORM)
        row.factor = rsqrt(own.x / args.width + args.epsilon);
    row.largest = own.y * row.factor + own.z;
    return row;
}

/* With zeros past the row's end. */
INLINE float4 normed_quad(struct norm_args args, ROW_BUFFERS(), moments row, uint column)
{
    float4 quad = row_quad(x, column, args.width);
    if (NORM_FLAGS & HAS_NORM)
        quad = (quad - row.mean) * row.factor * row_quad(weight, column, args.width);
    if (NORM_FLAGS & HAS_NORM_BIAS)
        quad += row_quad(bias, column, args.width);
    return quad;
}
