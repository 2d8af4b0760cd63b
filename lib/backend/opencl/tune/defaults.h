/* Kernel shapes from a device's profile, or from `clinfer tune` where it has run. */
#pragma once

#include "backend/opencl/tune/device_profile.h"

struct recipe default_matvec(const struct target *target, const struct node *node);
struct recipe default_matmul(const struct target *target, const struct node *node);
/* What that gives for a product that fills the device. */
struct recipe large_matmul(const struct target *target);
struct recipe default_clblast(const struct target *target);
struct recipe default_attention(const struct target *target, const struct node *node);
struct recipe default_attention_tiles(const struct target *target, const struct node *node);

/* Whether the portable tier's own kernel beats dequantising for CLBlast. */
bool fused_matmul_is_faster(const struct target *target);
/* Into how many parts attention cuts the context. */
size_t attention_parts(const struct device *device, const struct node *node, size_t heads);
