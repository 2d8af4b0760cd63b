/* Products of quantised weights and 8-bit activations for NEON. A level includes this file after
 * defining add_dots(sums, a, b), which adds four neighbouring products of bytes to each lane. */
#pragma once

#include "backend/cpu/kernels.h"
#include "tensor/layouts.h"

#include <arm_neon.h>

ALWAYS_INLINE int8x16_t read_levels(const struct type_traits *traits,
                                    const struct quant_block *block, size_t first)
{
    uint8x16_t codes = (uint8x16_t)run_load(block->codes + first);
    if (traits->codebook)
        return vqtbl1q_s8(vld1q_s8(traits->codebook), codes);
    return vreinterpretq_s8_u8(vsubq_u8(codes, vdupq_n_u8((uint8_t)traits->zero)));
}

/* Adds the product of the block that starts at `column` of the group. */
ALWAYS_INLINE void dot_block(const struct type_traits *traits, const uint8_t *data,
                             const struct input_group *x, size_t column, float32x4_t *sums,
                             float *offsets)
{
    struct quant_block block;
    traits->unpack(data, &block);
    float32x4_t products = vdupq_n_f32(0);
    float minimums = 0;
#pragma GCC unroll 16
    for (size_t span = 0; span < traits->block_values / traits->scale_span; span++) {
        size_t first = span * traits->scale_span;
        const int8_t *inputs = x->values + column + first;
        int32x4_t dots =
            add_dots(vdupq_n_s32(0), read_levels(traits, &block, first), vld1q_s8(inputs));
        if (traits->scale_span == BLOCK_VALUES)
            dots = add_dots(dots, read_levels(traits, &block, first + 16), vld1q_s8(inputs + 16));
        float scale = x->scales[(column + first) / BLOCK_VALUES] * (float)block.scales[span];
        products =
            span ? vfmaq_n_f32(products, vcvtq_f32_s32(dots), scale) : vcvtq_f32_s32(dots) * scale;
        if (traits->has_minimum)
            minimums += (float)block.minimums[span] *
                        input_group_sum(x, traits->scale_span, column / traits->scale_span + span);
    }
    *sums = vfmaq_n_f32(*sums, products, block.scale);
    if (traits->has_minimum)
        *offsets += block.minimum * minimums;
}

ALWAYS_INLINE void dot_rows(const struct type_traits *traits, const struct matrix *matrix,
                            const struct input_group *x, size_t stride, float *out)
{
    for (size_t row = 0; row < matrix->rows; row++) {
        const uint8_t *data = matrix->data + row * matrix->stride;
        float32x4_t sums = vdupq_n_f32(0);
        float offsets = 0;
        for (size_t start = 0; start < matrix->width; start += GROUP_VALUES) {
            size_t width = size_min(GROUP_VALUES, matrix->width - start);
            for (size_t i = 0; i < width; i += traits->block_values, data += traits->block_bytes)
                dot_block(traits, data, x + start / GROUP_VALUES * stride, i, &sums, &offsets);
        }
        out[row] = vaddvq_f32(sums) - offsets;
    }
}

/* Flattened, so that each type's `unpack` is inlined and its block stays in registers. */
__attribute__((flatten)) static void
dot_quantised(const struct matrix *matrix, const struct input_group *x, size_t stride, float *out)
{
#define CASE(constant, ...)                                                                        \
    if (matrix->type == (constant))                                                                \
        dot_rows(&type_table[constant], matrix, x, stride, out);
    QUANTISED_TYPES(CASE)
#undef CASE
}

/* Adds 16 columns of eight rows, for each input. */
ALWAYS_INLINE void multiply_run(const struct panel *panel, size_t row, size_t column,
                                const struct input_group *x, int32x4_t dots[PANEL_INPUTS][2])
{
#pragma GCC unroll 4
    for (size_t i = 0; i < PANEL_INPUTS; i++) {
        int32x4_t fours = vreinterpretq_s32_s8(vld1q_s8(x[i].values + column));
#pragma GCC unroll 4
        for (size_t step = 0; step < 4; step++) {
            int8x16_t inputs = vreinterpretq_s8_s32(vdupq_n_s32(fours[step]));
            const int8_t(*levels)[4] = panel->levels[column / 4 + step] + row;
            dots[i][0] = add_dots(dots[i][0], vld1q_s8(levels[0]), inputs);
            dots[i][1] = add_dots(dots[i][1], vld1q_s8(levels[4]), inputs);
        }
    }
}

ALWAYS_INLINE void multiply_eight_rows(const struct panel *panel, size_t row, size_t span_values,
                                       bool has_minimum, size_t width, const struct input_group *x,
                                       struct floats out)
{
    float32x4_t sums[2 * PANEL_INPUTS];
#pragma GCC unroll 8
    for (size_t i = 0; i < 2 * PANEL_INPUTS; i++)
        sums[i] = vld1q_f32(out.data + i / 2 * out.stride + row + i % 2 * 4);
    for (size_t span = 0; span < width / span_values; span++) {
        int32x4_t dots[PANEL_INPUTS][2] = {0};
        multiply_run(panel, row, span * span_values, x, dots);
        if (span_values == BLOCK_VALUES)
            multiply_run(panel, row, span * span_values + 16, x, dots);
#pragma GCC unroll 8
        for (size_t i = 0; i < 2 * PANEL_INPUTS; i++) {
            float32x4_t scales = vld1q_f32(&panel->scales[span][row + i % 2 * 4]) *
                                 x[i / 2].scales[span * span_values / BLOCK_VALUES];
            sums[i] = vfmaq_f32(sums[i], vcvtq_f32_s32(dots[i / 2][i % 2]), scales);
            if (has_minimum)
                sums[i] = vfmsq_n_f32(sums[i], vld1q_f32(&panel->offsets[span][row + i % 2 * 4]),
                                      input_group_sum(&x[i / 2], span_values, span));
        }
    }
#pragma GCC unroll 8
    for (size_t i = 0; i < 2 * PANEL_INPUTS; i++)
        vst1q_f32(out.data + i / 2 * out.stride + row + i % 2 * 4, sums[i]);
}

static void multiply_panel(const struct panel *panel, enum type type, size_t width,
                           const struct input_group *x, struct floats out)
{
    const struct type_traits *traits = &type_table[type];
    for (size_t row = 0; row < PANEL_ROWS; row += 8) {
        if (traits->scale_span == BLOCK_VALUES)
            multiply_eight_rows(panel, row, BLOCK_VALUES, traits->has_minimum, width, x, out);
        else
            multiply_eight_rows(panel, row, BLOCK_VALUES / 2, traits->has_minimum, width, x, out);
    }
}

static void multiply_panels(const struct panel_product *product)
{
    multiply_each_panel(product, multiply_panel);
}

static void use_integer_kernels(struct kernels *kernels)
{
    kernels->dot_quantised = dot_quantised;
    kernels->multiply_panels = multiply_panels;
}
