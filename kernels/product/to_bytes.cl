/* The prologue of the dot tier's matmul.cl: norms a row and rounds it to bytes. For each group of
 * 32 columns there are three planes with a vector per row: two of bytes, then the scale and each
 * part's sum. */
#include "dot.cl"
#include "rows.cl"

kernel GROUP_OF(ROW_GROUP) void to_bytes(struct norm_args args, ROW_BUFFERS(restrict),
                                         global uint4 *restrict out)
{
    local float4 scratch[ROW_GROUP];
    const uint teams = ROW_GROUP / args.lanes, team = get_local_id(0) % teams;
    moments row = {0.0f, 1.0f, 0.0f};
    if (NORM_FLAGS & HAS_NORM) {
        row = measure_row(args, x + ROW_START, weight, bias, scratch);
        if (TEAM_LANE == 0)
            scratch[get_local_id(0) / args.lanes] = (float4)(row.mean, row.factor, 0.0f, 0.0f);
        SYNC();
        row.mean = scratch[team].x;
        row.factor = scratch[team].y;
    }
    /* From here on neighbours take neighbouring rows, whose results lie together. */
    const uint own_row = get_group_id(0) * teams + team;
    x += own_row * args.width;
    for (uint index = get_local_id(0) / teams; index < args.width / 32 && own_row < args.rows;
         index += args.lanes) {
        float4 quads[8];
        unrolled_for (uint quad = 0; quad < 8; quad++)
            quads[quad] = normed_quad(args, x, weight, bias, row, index * 32 + quad * 4);
        float largest = fmax(largest_of_sixteen(quads), largest_of_sixteen(quads + 4));
        float scale = largest * (1.0f / 127.0f);
        uint4 low = quantise_sixteen(quads, largest), high = quantise_sixteen(quads + 4, largest);
        float2 sums = scale * (float2)(sum_of_bytes(low), sum_of_bytes(high));
        global uint4 *to = out + (size_t)index * 3 * args.rows + own_row;
        to[0] = low;
        to[args.rows] = high;
        to[2 * args.rows] = as_uint4((float4)(scale, sums.x + sums.y, sums));
    }
}
