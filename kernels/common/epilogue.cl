/* Matrices within buffers, and what follows a product or a convolution.
 *
 * A view is a uint8, as lib/backend/opencl/ops/products.c packs it: the offset, the steps of a row, a
 * column, the two batch axes and a part of a split sum, and flags. */
#define VIEW_ROW s1
#define VIEW_COLUMN s2
#define VIEW_PART s5
#define VIEW_FLAGS s6

#define VIEW_PRESENT 1
#define VIEW_BY_ROWS 2 /* runs of four values lie along a row, not down a column */
#define VIEW_ALIGNED 4 /* and each run is a whole, aligned float4 */

INLINE uint view_index(uint8 view, uint2 batch, uint row, uint column)
{
    return view.s0 + batch.x * view.s3 + batch.y * view.s4 + row * view.VIEW_ROW +
           column * view.VIEW_COLUMN;
}

/* Up to four values, `step` apart, and then zeros. */
INLINE float4 load_run(global const float *data, uint index, uint step, uint count, uint flags)
{
    float4 run = (float4)(0.0f);
    if (flags & VIEW_ALIGNED) {
        if (count > 0)
            run = *(global const float4 *)(data + index);
        return run;
    }
    if (count > 0)
        run.x = data[index];
    if (count > 1)
        run.y = data[index + step];
    if (count > 2)
        run.z = data[index + 2 * step];
    if (count > 3)
        run.w = data[index + 3 * step];
    return run;
}

#define EPILOGUE_ARGUMENTS                                                                         \
    global float *out, uint8 out_view, global const float *bias, uint8 bias_view,                  \
        global const float *residual, uint8 residual_view, float alpha, float beta,                \
        uint activation, float factor, uint residual_first
#define EPILOGUE                                                                                   \
    out, out_view, bias, bias_view, residual, residual_view, alpha, beta, activation, factor,      \
        residual_first

/* Turns one sum into its result. */
INLINE void finish_value(EPILOGUE_ARGUMENTS, uint2 batch, uint row, uint column, float sum)
{
    float value = alpha * sum, extra = 0.0f;
    if (bias_view.VIEW_FLAGS)
        value += bias[view_index(bias_view, batch, row, column)];
    if (residual_view.VIEW_FLAGS)
        extra = beta * residual[view_index(residual_view, batch, row, column)];
    value = activate(activation, residual_first ? value + extra : value, factor);
    out[view_index(out_view, batch, row, column)] = residual_first ? value : value + extra;
}

/* The same for `count` neighbours in a row, from one to four. */
INLINE void finish_run(EPILOGUE_ARGUMENTS, uint2 batch, uint row, uint column, uint count,
                       float4 sums)
{
    float4 run = alpha * sums, extra = (float4)(0.0f);
    if (bias_view.VIEW_FLAGS)
        run += load_run(bias, view_index(bias_view, batch, row, column), bias_view.VIEW_COLUMN,
                        count, bias_view.VIEW_FLAGS);
    if (residual_view.VIEW_FLAGS)
        extra = beta * load_run(residual, view_index(residual_view, batch, row, column),
                                residual_view.VIEW_COLUMN, count, residual_view.VIEW_FLAGS);
    if (residual_first)
        run += extra;
    if (activation == ACTIVATION_RELU) {
        run = select(run, (float4)(0.0f), run < (float4)(0.0f));
    } else if (activation) {
        rolled_for (uint turn = 0; turn < 4; turn++)
            run = (float4)(run.y, run.z, run.w, activate(activation, run.x, factor));
    }
    if (!residual_first)
        run += extra;
    global float *to = out + view_index(out_view, batch, row, column);
    if (out_view.VIEW_FLAGS & VIEW_ALIGNED) {
        *(global float4 *)to = run;
        return;
    }
    to[0] = run.x;
    if (count > 1)
        to[out_view.VIEW_COLUMN] = run.y;
    if (count > 2)
        to[2 * out_view.VIEW_COLUMN] = run.z;
    if (count > 3)
        to[3 * out_view.VIEW_COLUMN] = run.w;
}
