/* The prologue of the half and matrix tiers: norms a row and rounds it to halves. A power of two
 * takes it to the top of their range. What undoes that, and the weights' scale, follows all the
 * rows.
 *
 * For each block of 32 columns come the rows, of four chunks each, with zeros up to a multiple of
 * four blocks. SHARERS groups give each of as many blocks a part, as matrix.cl reads weights. */
#include "halves.cl"
#include "rows.cl"

kernel GROUP_OF(ROW_GROUP) void to_halves(struct norm_args args, ROW_BUFFERS(restrict),
                                          global uint4 *restrict out)
{
    local float4 scratch[ROW_GROUP];
    const uint own_row = TEAM_ROW, chunks = ROW_CHUNKS(args.width), each = 4 / SHARERS;
    x += ROW_START;
    const moments row = measure_row(args, x, weight, bias, scratch);
    const float scale = scale_below(row.largest, args.exponent);
    if (own_row >= args.rows)
        return;
    for_each_run(index, 1, chunks)
    {
        const uint group = index / 4, block = group / SHARERS * SHARERS + index % 4 / each;
        const float4 low = scale * normed_quad(args, x, weight, bias, row, 8 * index);
        const float4 high = scale * normed_quad(args, x, weight, bias, row, 8 * index + 4);
        if (index < chunks)
            out[(block * args.rows + own_row) * 4 + group % SHARERS * each + index % each] =
                args.flags & PAIRS_APART ? pack_eight(low.xzyw, high.xzyw) : pack_eight(low, high);
    }
    if (TEAM_LANE == 0)
        ((global float *)(out + chunks * args.rows))[own_row] = 1.0f / scale / args.weight_scale;
}
