/* Single values of f32, i32, i64 and bool. */
#include "common.cl"

INLINE void copy_plain(global uchar *out, uint to, global const uchar *data, uint from, uint type)
{
    if (type == 8)
        ((global long *)out)[to] = ((global const long *)data)[from];
    else if (type == 1)
        out[to] = data[from];
    else
        ((global int *)out)[to] = ((global const int *)data)[from];
}

INLINE void store_integer(global uchar *out, uint type, uint at, long value)
{
    if (type == 1)
        out[at] = value != 0;
    else if (type == 4)
        ((global int *)out)[at] = (int)value;
    else
        ((global long *)out)[at] = value;
}

INLINE void store_plain(global uchar *out, uint type, uint at, float value)
{
    if (type == 0)
        ((global float *)out)[at] = value;
    else if (type == 1)
        out[at] = value != 0.0f;
    else
        store_integer(out, type, at, convert_long_sat(isnan(value) ? 0.0f : value));
}
