/* Ops on single values. A work-item takes EACH of them, a work-group apart. */
#define EACH 4
#define for_each_value(index)                                                                      \
    unrolled_for (uint turn = 0, index = get_group_id(0) * (256 * EACH) + get_local_id(0);         \
                  turn < EACH; turn++, index += 256)                                               \
        if (index < count)

#define AXIS(axis)                                                                                 \
    if (axis + 1 < rank) {                                                                         \
        at += rest % sizes.s##axis * (uint2)(x_strides.s##axis, y_strides.s##axis);                \
        rest /= sizes.s##axis;                                                                     \
    } else if (axis + 1 == rank) {                                                                 \
        at += rest * (uint2)(x_strides.s##axis, y_strides.s##axis);                                \
    }

/* Sizes and strides list the innermost axis first. */
kernel GROUP_OF(256) void binary(global const float *x, global const float *y, global float *out,
                                 uint count, uint multiply, uint rank, uint8 sizes, uint8 x_strides,
                                 uint8 y_strides)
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
        out[index] = multiply ? x[at.x] * y[at.y] : x[at.x] + y[at.y];
    }
}

kernel GROUP_OF(256) void activation(global const float *x, global float *out, uint count,
                                     uint kind, float factor)
{
    for_each_value (index) {
        out[index] = activate(kind, x[index], factor);
    }
}

/* A type is given as its size in bytes, or as 0 for float. */
kernel GROUP_OF(256) void cast(global const uchar *x, global uchar *out, uint count, uint from,
                               uint to)
{
    for_each_value (index) {
        float real = from == 0 ? ((global const float *)x)[index] : 0.0f;
        long whole = from == 0   ? convert_long_sat(isnan(real) ? 0.0f : real)
                     : from == 4 ? ((global const int *)x)[index]
                     : from == 8 ? ((global const long *)x)[index]
                                 : x[index];
        real = from == 0 ? real : (float)whole;
        if (to == 0)
            ((global float *)out)[index] = real;
        else if (to == 4)
            ((global int *)out)[index] = (int)whole;
        else if (to == 8)
            ((global long *)out)[index] = whole;
        else
            out[index] = real != 0.0f;
    }
}
