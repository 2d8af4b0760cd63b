/* Rounds activations to bytes for the dot tier of matmul.cl. For each group of 32 columns there
 * are three planes with a vector per row: two of bytes, then the scale and each part's sum. */
#include "dot.cl"

kernel GROUP_OF(64) void quantise(struct norm_args args, global const float *x, global uint4 *out)
{
    uint row = get_group_id(0) * 16 + get_local_id(0) % 16;
    uint index = get_group_id(1) * 4 + get_local_id(0) / 16;
    if (row >= args.rows || index >= args.width / 32)
        return;
    float4 quads[8];
    unrolled_for (uint quad = 0; quad < 8; quad++)
        quads[quad] = ((global const float4 *)(x + (size_t)row * args.width))[index * 8 + quad];
    float largest = fmax(largest_of_sixteen(quads), largest_of_sixteen(quads + 4));
    float scale = largest * (1.0f / 127.0f);
    uint4 low = quantise_sixteen(quads, largest), high = quantise_sixteen(quads + 4, largest);
    float2 sums = scale * (float2)(sum_of_bytes(low), sum_of_bytes(high));
    out += (size_t)index * 3 * args.rows + row;
    out[0] = low;
    out[args.rows] = high;
    out[2 * args.rows] = as_uint4((float4)(scale, sums.x + sums.y, sums));
}
