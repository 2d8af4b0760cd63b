/* The NEON level that every 64-bit ARM processor has. */
#include "backend/cpu/kernels.h"

#include <arm_neon.h>

#define LANES 4
#define REGISTERS 32
typedef float32x4_t vector;

ALWAYS_INLINE vector splat(float value)
{
    return vdupq_n_f32(value);
}

ALWAYS_INLINE vector multiply_add(vector a, vector b, vector c)
{
    return vfmaq_f32(c, a, b);
}

ALWAYS_INLINE vector larger(vector a, vector b)
{
    return vmaxq_f32(a, b);
}

ALWAYS_INLINE vector load_halves(const void *data)
{
    return vcvt_f32_f16(vreinterpret_f16_u8(vld1_u8(data)));
}

ALWAYS_INLINE vector load_brain_halves(const void *data)
{
    return vreinterpretq_f32_u32(vshll_n_u16(vreinterpret_u16_u8(vld1_u8(data)), 16));
}

ALWAYS_INLINE vector load_bytes(const void *data)
{
    uint32_t four;
    memcpy(&four, data, sizeof four);
    return vcvtq_f32_s32(vmovl_s16(vget_low_s16(vmovl_s8(vcreate_s8(four)))));
}

ALWAYS_INLINE void store_sums(const vector v[4], float out[4])
{
    vst1q_f32(out, vpaddq_f32(vpaddq_f32(v[0], v[1]), vpaddq_f32(v[2], v[3])));
}

/* Activations are never -128, so two products fit 16 bits. */
ALWAYS_INLINE int32x4_t add_dots(int32x4_t sums, int8x16_t a, int8x16_t b)
{
    int16x8_t low = vmull_s8(vget_low_s8(a), vget_low_s8(b));
    return vpadalq_s16(sums, vpaddq_s16(low, vmull_high_s8(a, b)));
}

#include "backend/cpu/float_kernels.h"
#include "backend/cpu/neon_integers.h"

static void quantise(const float *x, size_t count, struct input_group *out)
{
    for (size_t block = 0; block < count / BLOCK_VALUES; block++, x += BLOCK_VALUES) {
        vector peaks = splat(0);
#pragma GCC unroll 8
        for (size_t i = 0; i < BLOCK_VALUES; i += LANES)
            peaks = larger(peaks, vabsq_f32(vld1q_f32(x + i)));
        float scale = vmaxvq_f32(peaks) * (1.0F / 127);
        float inverse = isnormal(scale) ? 1 / scale : 0;
        int sums[2];
        for (size_t half = 0; half < 2; half++) {
            int16x4_t whole[4];
#pragma GCC unroll 4
            for (size_t i = 0; i < 4; i++)
                whole[i] = vmovn_s32(vcvtnq_s32_f32(vld1q_f32(x + 16 * half + 4 * i) * inverse));
            int8x16_t bytes = vcombine_s8(vmovn_s16(vcombine_s16(whole[0], whole[1])),
                                          vmovn_s16(vcombine_s16(whole[2], whole[3])));
            vst1q_s8(out->values + block * BLOCK_VALUES + 16 * half, bytes);
            sums[half] = vaddlvq_s8(bytes);
        }
        input_group_set_scale(out, block, scale, sums[0], sums[1]);
    }
}

static void pack_row(const struct type_traits *traits, const uint8_t *data, size_t width,
                     size_t row, struct panel *panel)
{
    for (size_t start = 0; start < width; start += traits->block_values) {
        struct quant_block block;
        traits->unpack(data, &block);
        data += traits->block_bytes;
        for (size_t i = 0; i < traits->block_values; i += 16) {
            int32x4_t fours = vreinterpretq_s32_s8(read_levels(traits, &block, i));
#pragma GCC unroll 4
            for (size_t step = 0; step < 4; step++) {
                int32_t four = fours[step];
                memcpy(panel->levels[(start + i) / 4 + step][row], &four, sizeof four);
            }
        }
        for (size_t i = 0; i < traits->block_values / traits->scale_span; i++) {
            size_t span = start / traits->scale_span + i;
            panel->scales[span][row] = block.scale * (float)block.scales[i];
            panel->offsets[span][row] = block.minimum * (float)block.minimums[i];
        }
    }
}

static void pack_panel(const struct matrix *matrix, struct panel *panel)
{
    for (size_t row = 0; row < PANEL_ROWS; row++)
        pack_row(type_traits(matrix->type), matrix_row(matrix, row), matrix->width, row, panel);
}

void kernels_use_neon(struct kernels *kernels)
{
    use_float_kernels(kernels);
    use_integer_kernels(kernels);
    kernels->quantise = quantise;
    kernels->pack_panel = pack_panel;
    kernels->panel_threshold = 8;
}
