/* A convolution on matrix units. Weight rows are output channels, tokens are pixels, whose windows
 * are gathered on the way into local memory, and the grid's third axis is the image and group. The
 * whole input is scaled by one power of two, so that it fits halves. */
#include "epilogue.cl"
#include "matrix_tiles.cl"

struct source {
    global const float *image;
    struct conv_args args;
    float scale;
    uint y[TURNS], x[TURNS]; /* of each pixel's first tap; negative ones wrap */
};

INLINE void stage_block(local uint4 *to, const source *from, uint block)
{
    const struct conv_args args = from->args;
    unrolled_for (uint turn = 0; turn < TURNS; turn++) {
        const uint index = get_local_id(0) + turn * GROUP, chunk = index / TILE_TOKENS;
        const uint term = 32 * (block / SHARERS * SHARERS + chunk / CHUNKS) +
                          8 * (block % SHARERS * CHUNKS + chunk % CHUNKS);
        uint channel = term / args.across.size / args.down.size,
             tap_y = term / args.across.size % args.down.size, tap_x = term % args.across.size;
        float values[8];
        unrolled_for (uint next = 0; next < 8; next++) {
            const uint y = from->y[turn] + tap_y * args.down.dilation,
                       x = from->x[turn] + tap_x * args.across.dilation;
            const bool inside =
                channel < args.channels && y < args.down.inputs && x < args.across.inputs;
            const float value =
                inside ? from->image[(channel * args.down.inputs + y) * args.across.inputs + x]
                       : 0.0f;
            values[next] = from->scale * (value < 0.0f ? args.slope * value : value);
            tap_x = tap_x + 1 < args.across.size ? tap_x + 1 : 0;
            tap_y = tap_x ? tap_y : tap_y + 1 < args.down.size ? tap_y + 1 : 0;
            channel += (tap_x | tap_y) == 0;
        }
        if (chunk < 4)
            to[index % TILE_TOKENS * PITCH + chunk] =
                pack_eight((float4)(FOUR_OF(values, 0)), (float4)(FOUR_OF(values, 4)));
    }
}

kernel WAVES_OF(WAVES) void conv_matrix(struct conv_args args, global const float *restrict weight,
                                        global const float *restrict x,
                                        global const float4 *restrict peaks, EPILOGUE_BUFFERS)
{
    local uint4 buffers[BUFFERS * BUFFER_SIZE];
    const struct gemm_args job = args.gemm;
    const uint first = GROUP_ID(job.grid, 0) * TILE_TOKENS,
               channel = GROUP_ID(job.grid, 1) * 16 * OUTPUTS * WAVES + TILE_ROW;
    const uint2 batch =
        (uint2)(GROUP_ID(job.grid, 2) / job.inner_batch, GROUP_ID(job.grid, 2) % job.inner_batch);
    source from = {x + view_index(job.b, batch, 0, 0), args,
                   scale_below(largest_peak(peaks) * fmax(fabs(args.slope), 1.0f), 15)};
    unrolled_for (uint turn = 0; turn < TURNS; turn++) {
        const uint pixel = first + (get_local_id(0) + turn * GROUP) % TILE_TOKENS;
        from.y[turn] = pixel / args.across.outputs * args.down.stride - args.down.before;
        from.x[turn] = pixel % args.across.outputs * args.across.stride - args.across.before;
    }
    global const uchar *rows[LANE_ROWS];
    unrolled_for (uint row = 0; row < LANE_ROWS; row++)
        rows[row] = (global const uchar *)(weight +
                                           view_index(job.a, batch,
                                                      min(channel + row * ROW_STEP, job.m - 1), 0));
    float sums[TOKENS][OUTPUTS][HELD][SUMS] = {{{{0}}}};
    sum_tile(32, rows, job.k, 0, (job.k + 31) / 32, 1.0f, &from, buffers, 0, sums);

    /* The epilogue is too long to repeat, so it takes the first band of pixels, and the others move
     * up. */
    rolled_for (uint band = 0; band < TOKENS; band++) {
        unrolled_for (uint index = 0; index < LANE_ROWS * SUMS; index++) {
            const uint row = index / SUMS, pixel = first + 16 * band + staged_row(index % SUMS);
            if (channel + row * ROW_STEP < job.m && pixel < job.n)
                finish_value(EPILOGUE(job.epilogue), batch, channel + row * ROW_STEP, pixel,
                             sums[0][row / HELD][row % HELD][index % SUMS] * (1.0f / from.scale));
            unrolled_for (uint later = 1; later < TOKENS; later++)
                sums[later - 1][row / HELD][row % HELD][index % SUMS] =
                    sums[later][row / HELD][row % HELD][index % SUMS];
        }
    }
}
