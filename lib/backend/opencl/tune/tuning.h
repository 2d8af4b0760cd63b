/* What `clinfer tune` found for one device, and its file. */
#pragma once

#include "backend/opencl/ops/recipe.h"

#include <limits.h>

enum tuned {
    TUNED_ONE_ROW,
    TUNED_EIGHT_ROWS,
    TUNED_BATCH,
    TUNED_CLBLAST,
    TUNED_GEMM,
    TUNED_COUNT,
};

struct tuning {
    /* For the portable tier, then the dot tier. METHOD_SIMPLE where the default won. */
    struct recipe winners[2][TUNED_COUNT];
    bool batch_compared, fused_is_faster; /* the portable matmul kernel, against slabs */
    bool gemm_compared, gemm_is_faster;   /* the gemm kernel, against CLBlast */
};

/* Its key in the file, and how many of a recipe's numbers its shape has. */
const char *tuned_name(enum tuned kind);
size_t tuned_numbers(enum tuned kind);
/* Whether the recipe's shape could be this kind's winner. */
bool tuning_admits(enum tuned kind, const struct recipe *recipe);

/* Replaces the recipe's shape if `tuning`, which may be NULL, has a winner for it. */
void tuning_apply(const struct tuning *tuning, enum tuned kind, struct recipe *recipe);

/* False if the device has no usable file; a damaged one is logged. */
bool tuning_load(const struct device *device, const struct logger *logger, struct tuning *tuning);
clinfer_status tuning_save(const struct device *device, const struct tuning *tuning,
                           clinfer_error *error);
/* Succeeds too if there is no file. */
clinfer_status tuning_remove(const struct device *device, clinfer_error *error);
clinfer_status tuning_path(const struct device *device, char path[static PATH_MAX],
                           clinfer_error *error);
