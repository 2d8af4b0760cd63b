/* Matrices within buffers, and what follows a product or a convolution. */
#include "common.cl"

INLINE uint view_index(struct operand_view view, uint2 batch, uint row, uint column)
{
    return view.offset + batch.x * view.outer + batch.y * view.inner + row * view.row +
           column * view.column;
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

#define EPILOGUE_BUFFERS global const float *bias, global const float *residual, global float *out
#define EPILOGUE_ARGUMENTS struct epilogue_args how, EPILOGUE_BUFFERS
#define EPILOGUE(how) how, bias, residual, out

/* Turns one sum into its result. */
INLINE void finish_value(EPILOGUE_ARGUMENTS, uint2 batch, uint row, uint column, float sum)
{
    float value = how.alpha * sum, extra = 0.0f;
    if (how.bias.flags)
        value += bias[view_index(how.bias, batch, row, column)];
    if (how.residual.flags)
        extra = how.beta * residual[view_index(how.residual, batch, row, column)];
    value = activate(how.activation, how.residual_first ? value + extra : value, how.factor);
    out[view_index(how.out, batch, row, column)] = how.residual_first ? value : value + extra;
}

/* The same for `count` neighbours in a row, from one to four. */
INLINE void finish_run(EPILOGUE_ARGUMENTS, uint2 batch, uint row, uint column, uint count,
                       float4 sums)
{
    float4 run = how.alpha * sums, extra = (float4)(0.0f);
    if (how.bias.flags)
        run += load_run(bias, view_index(how.bias, batch, row, column), how.bias.column, count,
                        how.bias.flags);
    if (how.residual.flags)
        extra = how.beta * load_run(residual, view_index(how.residual, batch, row, column),
                                    how.residual.column, count, how.residual.flags);
    if (how.residual_first)
        run += extra;
    if (how.activation == ACTIVATION_RELU) {
        run = select(run, (float4)(0.0f), run < (float4)(0.0f));
    } else if (how.activation) {
        rolled_for (uint turn = 0; turn < 4; turn++)
            run = (float4)(run.y, run.z, run.w, activate(how.activation, run.x, how.factor));
    }
    if (!how.residual_first)
        run += extra;
    global float *to = out + view_index(how.out, batch, row, column);
    if (how.out.flags & VIEW_ALIGNED) {
        *(global float4 *)to = run;
        return;
    }
    to[0] = run.x;
    if (count > 1)
        to[how.out.column] = run.y;
    if (count > 2)
        to[2 * how.out.column] = run.z;
    if (count > 3)
        to[3 * how.out.column] = run.w;
}
