/* RMS or layer norm. */
#include "rows.cl"

kernel GROUP_OF(ROW_GROUP) void norm(struct norm_args args, ROW_BUFFERS(restrict),
                                     global const float *restrict residual,
                                     global float *restrict out)
{
    local float4 scratch[ROW_GROUP];
    const uint start = ROW_START;
    const moments row = measure_row(args, x + start, weight, bias, scratch);
    for_each_quad(column)
    {
        float4 quad = normed_quad(args, x + start, weight, bias, row, column);
        if (args.flags & HAS_RESIDUAL)
            quad += load_quad(residual + start, column, args.width);
        if (column < args.width && TEAM_ROW < args.rows)
            store_quad(out + start, column, args.width, quad * args.scale);
    }
}
