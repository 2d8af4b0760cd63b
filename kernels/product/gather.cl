/* Rows of a weight as floats: embedding look-up, and slabs for CLBlast. A work-item writes four
 * values. */
#include "weights.cl"

kernel GROUP_OF(64) void gather(struct gather_args args, global const uchar *table,
                                global const int *batch, global float *out, global const uint *grid)
{
    local uint room[CODEBOOK_WORDS];
    const codebook levels = open_codebook(room, grid);
    if (FORMAT & FORMAT_CODEBOOK)
        SYNC();
    uint index = get_global_id(0) * 4, row = get_global_id(1);
    uint source =
        args.column < 4 ? (uint)batch[row * 4 + args.column] - args.first : args.first + row;
    if (index >= args.width || source >= args.table_rows)
        return;
    group from;
    load_group(FORMAT, table + (size_t)source * args.stride, args.width, index / 32, &from);
    float4 scales = group_scales(FORMAT, &from), values = 0.0f;
    /* The last one counts. Testing for equality makes a 3-bit switch, which Oclgrind misreads. */
    unrolled_for (uint quad = 0; quad < 8; quad++) {
        if (quad <= index / 4 % 8)
            values = group_values(FORMAT, &from, scales, quad, levels) * args.scale;
    }
    store_quad(out + (size_t)row * args.width, index, args.width, values);
}
