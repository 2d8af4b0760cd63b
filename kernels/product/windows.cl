/* One work-item for each result: pooling, and convolutions with too few outputs in a group to fill
 * a tile, such as depthwise ones.
 *
 * An axis is a uint8: the window's size, stride and dilation, the padding before and after, and the
 * sizes of the input and of the output. Positions before the input wrap, and so lie beyond it. */
#define GROUP 256
#define SIZE s0
#define STRIDE s1
#define DILATION s2
#define BEFORE s3
#define AFTER s4
#define INPUTS s5
#define OUTPUTS s6

/* As in lib/graph/dense_params.h. */
#define POOL_MAX 0
#define POOL_AVERAGE_PADDED 2

INLINE uint source_of(uint8 axis, uint transposed, uint output, uint tap)
{
    if (!transposed)
        return output * axis.STRIDE + tap * axis.DILATION - axis.BEFORE;
    const uint reach = output + axis.BEFORE, back = tap * axis.DILATION;
    const uint source = (reach - back) / axis.STRIDE;
    return source * axis.STRIDE + back == reach && back <= reach ? source : axis.INPUTS;
}

/* `sizes` is a group's outputs and inputs, and the number of groups. */
kernel GROUP_OF(GROUP) void conv_direct(uint end, global const float *restrict weight,
                                        uint8 weight_view, global const float *restrict x,
                                        uint8 x_view, EPILOGUE_ARGUMENTS, uint4 sizes, uint8 down,
                                        uint8 across, uint transposed, float slope, GRID_ARGUMENTS)
{
    const uint index = GROUP_ID(0) * GROUP + get_local_id(0),
               pixels = down.OUTPUTS * across.OUTPUTS;
    if (index >= end)
        return;
    const uint pixel = index % pixels, row = index / pixels % sizes.x;
    const uint matrix = index / pixels / sizes.x;
    const uint2 batch = (uint2)(matrix / sizes.z, matrix % sizes.z);
    float sum = 0.0f;
    for (uint tap_y = 0; tap_y < down.SIZE; tap_y++) {
        const uint at_y = source_of(down, transposed, pixel / across.OUTPUTS, tap_y);
        for (uint tap_x = 0; tap_x < across.SIZE && at_y < down.INPUTS; tap_x++) {
            const uint at_x = source_of(across, transposed, pixel % across.OUTPUTS, tap_x);
            const uint channels = at_x < across.INPUTS ? sizes.y : 0;
            const uint from = view_index(x_view, batch, 0, at_y * across.INPUTS + at_x);
            const uint tap = view_index(weight_view, batch, row, 0) + tap_y * across.SIZE + tap_x;
            for (uint channel = 0; channel < channels; channel++) {
                const float value = x[from + channel * x_view.VIEW_ROW];
                sum += (value < 0.0f ? slope * value : value) *
                       weight[tap + channel * weight_view.VIEW_COLUMN];
            }
        }
    }
    finish_value(EPILOGUE, batch, row, pixel, sum);
}

INLINE bool is_within_padding(uint8 axis, uint position)
{
    return position + axis.BEFORE < axis.BEFORE + axis.INPUTS + axis.AFTER;
}

kernel GROUP_OF(GROUP) void pool(uint end, global const float *restrict x,
                                 global float *restrict out, uint8 down, uint8 across, uint kind,
                                 GRID_ARGUMENTS)
{
    const uint index = GROUP_ID(0) * GROUP + get_local_id(0), row = index / across.OUTPUTS;
    if (index >= end)
        return;
    x += row / down.OUTPUTS * down.INPUTS * across.INPUTS;
    float peak = -INFINITY, sum = 0.0f;
    uint count = 0;
    for (uint tap_y = 0; tap_y < down.SIZE; tap_y++) {
        const uint at_y = source_of(down, 0, row % down.OUTPUTS, tap_y);
        for (uint tap_x = 0; tap_x < across.SIZE; tap_x++) {
            const uint at_x = source_of(across, 0, index % across.OUTPUTS, tap_x);
            if (at_y < down.INPUTS && at_x < across.INPUTS) {
                const float value = x[at_y * across.INPUTS + at_x];
                peak = fmax(peak, value);
                sum += value;
                count++;
            } else if (kind == POOL_AVERAGE_PADDED) {
                count += is_within_padding(down, at_y) && is_within_padding(across, at_x);
            }
        }
    }
    /* PoCL 6.0's compiler aborts if the loop's results are used only behind a branch. */
    const float mean = sum / (float)max(count, 1u);
    out[index] = kind == POOL_MAX ? peak : mean;
}
