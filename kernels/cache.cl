/* Reads the KV cache eight values at a time. `type` is a constant. */
typedef struct {
    uint4 first, second;
} octet;

/* `index` counts values from the start of the cache, and is a multiple of eight. */
INLINE void load_octet(const uint type, global const uchar *cache, uint index, octet *out)
{
    if (type == CACHE_Q8_0) {
        global const ushort *block = (global const ushort *)cache + index / 32 * (Q8_0_BYTES / 2);
        global const ushort *bytes = block + 1 + index % 32 / 2;
        out->first =
            (uint4)(bytes[0] | (uint)bytes[1] << 16, bytes[2] | (uint)bytes[3] << 16, block[0], 0);
    } else if (type == CACHE_F16) {
        out->first = ((global const uint4 *)cache)[index / 8];
    } else {
        out->first = ((global const uint4 *)cache)[index / 4];
        out->second = ((global const uint4 *)cache)[index / 4 + 1];
    }
}

INLINE float8 octet_values(const uint type, const octet *from)
{
    uint4 bits = from->first;
    if (type == CACHE_Q8_0)
        return convert_float8(as_char8(bits.xy)) * halves_to_floats(bits.z).x;
    if (type == CACHE_F16)
        return (float8)(halves_to_floats(bits.x), halves_to_floats(bits.y),
                        halves_to_floats(bits.z), halves_to_floats(bits.w));
    return (float8)(as_float4(bits), as_float4(from->second));
}

/* Stands for minus infinity, whose difference from itself would be NaN. */
#define NO_SCORE (-1e30f)

INLINE float cap_score(float score, float soft_cap)
{
    return soft_cap != 0.0f ? soft_cap * tanh(score / soft_cap) : score;
}

INLINE uint window_start(uint position, uint window)
{
    return window && position >= window ? position + 1 - window : 0;
}

/* In bidirectional attention, `batch` holds the lengths. */
INLINE uint keys_seen(global const int4 *batch, const uint has_lengths, uint sequence, uint context)
{
    return has_lengths ? clamp(((global const int *)batch)[sequence], 1, (int)context) : context;
}

/* Of a score less the peak. The bound keeps the fast exponential within its range. */
INLINE float softmax_weight(float difference)
{
    return difference < -80.0f ? 0.0f : native_exp(difference);
}
