/* Ops on single values. A work-item takes EACH of them, a work-group apart. */
#include "common.cl"

#define EACH 4
#define for_each_value(index)                                                                      \
    unrolled_for (uint turn = 0, index = get_group_id(0) * (256 * EACH) + get_local_id(0);         \
                  turn < EACH; turn++, index += 256)                                               \
        if (index < args.count)

#define AXIS(axis)                                                                                 \
    if (axis + 1 < args.rank) {                                                                    \
        at += rest % args.sizes[axis] * (uint2)(args.x_steps[axis], args.y_steps[axis]);           \
        rest /= args.sizes[axis];                                                                  \
    } else if (axis + 1 == args.rank) {                                                            \
        at += rest * (uint2)(args.x_steps[axis], args.y_steps[axis]);                              \
    }

/* Sizes and strides list the innermost axis first. */
kernel GROUP_OF(256) void binary(struct elementwise_args args, global const float *x,
                                 global const float *y, global float *out)
{
    for_each_value (index) {
        uint rest = index;
        uint2 at = 0;
        AXIS(0)
        AXIS(1)
        AXIS(2)
        AXIS(3)
        AXIS(4)
        AXIS(5)
        AXIS(6)
        AXIS(7)
        out[index] = args.kind ? x[at.x] * y[at.y] : x[at.x] + y[at.y];
    }
}

kernel GROUP_OF(256) void activation(struct elementwise_args args, global const float *x,
                                     global float *out)
{
    for_each_value (index) {
        out[index] = activate(args.kind, x[index], args.factor);
    }
}

/* A type is given as its size in bytes, or as 0 for float. */
kernel GROUP_OF(256) void cast(struct elementwise_args args, global const uchar *x,
                               global uchar *out)
{
    for_each_value (index) {
        float real = args.from == 0 ? ((global const float *)x)[index] : 0.0f;
        long whole = args.from == 0   ? convert_long_sat(isnan(real) ? 0.0f : real)
                     : args.from == 4 ? ((global const int *)x)[index]
                     : args.from == 8 ? ((global const long *)x)[index]
                                      : x[index];
        real = args.from == 0 ? real : (float)whole;
        if (args.to == 0)
            ((global float *)out)[index] = real;
        else if (args.to == 4)
            ((global int *)out)[index] = (int)whole;
        else if (args.to == 8)
            ((global long *)out)[index] = whole;
        else
            out[index] = real != 0.0f;
    }
}
