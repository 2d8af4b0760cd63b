/* Uniform or normal values from Threefry-2x32. */
#include "common.cl"

#define MIX(turn)                                                                                  \
    bits.x += bits.y;                                                                              \
    bits.y = rotate(bits.y, turn##U) ^ bits.x;
#define FOUR_ROUNDS(a, b, c, d, injected) MIX(a) MIX(b) MIX(c) MIX(d) bits += injected;

/* As random_value in lib/graph/array_functions.c. */
kernel GROUP_OF(ARRAY_GROUP) void draw(struct random_args args, global const uint *seed,
                                       global float *out)
{
    const uint index = get_global_id(0);
    if (index >= args.count)
        return;
    const uint key0 = seed[0], key1 = seed[1], key2 = key0 ^ key1 ^ 0x1bd11bda;
    uint2 bits = (uint2)(index + key0, args.stream + key1);
    FOUR_ROUNDS(13, 15, 26, 6, (uint2)(key1, key2 + 1))
    FOUR_ROUNDS(17, 29, 16, 24, (uint2)(key2, key0 + 2))
    FOUR_ROUNDS(13, 15, 26, 6, (uint2)(key0, key1 + 3))
    FOUR_ROUNDS(17, 29, 16, 24, (uint2)(key1, key2 + 4))
    FOUR_ROUNDS(13, 15, 26, 6, (uint2)(key2, key0 + 5))
    const float unit = (bits.x >> 8) * 0x1p-24f;
    out[index] =
        args.normal ? sqrt(-2.0f * log(1.0f - unit)) * cospi((bits.y >> 8) * 0x1p-23f) : unit;
}
