/* What the attention kernels share: which keys a query sees, and the softmax of their scores. */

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
