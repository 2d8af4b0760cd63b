/* Rows of a weight as floats: embedding look-up, and slabs for CLBlast. A work-item writes four
 * values. With `column` below 4 the batch names the rows, and those outside this chunk of the
 * table are left to another launch; otherwise they follow on from `first`. */
kernel GROUP_OF(64) void gather(global const uchar *table, uint stride, uint width, uint first,
                                uint table_rows, global const int *batch, uint column, float scale,
                                global float *out)
{
    local uint levels[CODEBOOK_WORDS];
    fill_codebook(levels);
    if (FORMAT & FORMAT_CODEBOOK)
        SYNC();
    uint index = get_global_id(0) * 4, row = get_global_id(1);
    uint source = column < 4 ? (uint)batch[row * 4 + column] - first : first + row;
    if (index >= width || source >= table_rows)
        return;
    group from;
    load_group(FORMAT, table + (size_t)source * stride, width, index / 32, &from);
    float4 scales = group_scales(FORMAT, &from), values = 0.0f;
    /* The last one counts. Testing for equality makes a 3-bit switch, which Oclgrind misreads. */
    unrolled_for (uint quad = 0; quad < 8; quad++) {
        if (quad <= index / 4 % 8)
            values = group_values(FORMAT, &from, scales, quad, levels) * scale;
    }
    out += (size_t)row * width + index;
    if (width % 4 == 0) {
        *(global float4 *)out = values;
        return;
    }
    out[0] = values.x;
    if (index + 1 < width)
        out[1] = values.y;
    if (index + 2 < width)
        out[2] = values.z;
    if (index + 3 < width)
        out[3] = values.w;
}
