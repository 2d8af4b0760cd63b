/* Reads the KV cache eight values at a time. `type` is a constant. */
#include "common.cl"

typedef struct {
    uint4 first, second;
} kv_bits;

/* `index` counts values from the start of the cache, and is a multiple of eight. */
INLINE void load_kv(const uint type, global const uchar *cache, uint index, kv_bits *out)
{
    if (type == CACHE_Q8_0) {
        global const ushort *block = (global const ushort *)cache + index / 32 * (Q8_0_BYTES / 2);
        global const ushort *bytes = block + 1 + index % 32 / 2;
        out->first =
            (uint4)(bytes[0] | (uint)bytes[1] << 16, bytes[2] | (uint)bytes[3] << 16, block[0], 0);
    } else if (type == CACHE_Q4_0) {
        global const ushort *block = (global const ushort *)cache + index / 32 * (Q4_0_BYTES / 2);
        global const ushort *bytes = block + 1 + index % 16 / 2;
        const uint2 both =
            (uint2)(bytes[0] | (uint)bytes[1] << 16, bytes[2] | (uint)bytes[3] << 16);
        out->first = (uint4)(both >> (index % 32 / 16 * 4) & 0x0f0f0f0fU, block[0], 0);
    } else if (type == CACHE_F16) {
        out->first = ((global const uint4 *)cache)[index / 8];
    } else {
        out->first = ((global const uint4 *)cache)[index / 4];
        out->second = ((global const uint4 *)cache)[index / 4 + 1];
    }
}

INLINE float8 kv_values(const uint type, const kv_bits *from)
{
    uint4 bits = from->first;
    if (type == CACHE_Q8_0)
        return convert_float8(as_char8(bits.xy)) * halves_to_floats(bits.z).x;
    if (type == CACHE_Q4_0)
        return (convert_float8(as_uchar8(bits.xy)) - 8.0f) * halves_to_floats(bits.z).x;
    if (type == CACHE_F16)
        return (float8)(halves_to_floats(bits.x), halves_to_floats(bits.y),
                        halves_to_floats(bits.z), halves_to_floats(bits.w));
    return (float8)(as_float4(bits), as_float4(from->second));
}
