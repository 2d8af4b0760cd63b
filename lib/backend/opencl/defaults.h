/* Kernel shapes from a device's properties, or from `clinfer tune` where it has run. */
#pragma once

#include "backend/opencl/recipe.h"

static inline bool is_nvidia(const struct device *device)
{
    return device->nvidia_capability != 0;
}

struct recipe default_matvec(const struct target *target, const struct node *node);
struct recipe default_matmul(const struct target *target, const struct node *node);
struct recipe default_clblast(const struct target *target);
struct recipe default_attention(const struct target *target, const struct node *node);

/* Whether the portable tier's own kernel beats dequantising for CLBlast. */
bool fused_matmul_is_faster(const struct target *target);
/* Into how many parts attention cuts the context. */
size_t attention_parts(const struct device *device, const struct node *node, size_t heads);
/* Whether turning an integer into a float costs more than an addition. */
bool conversion_is_slow(const struct device *device);
