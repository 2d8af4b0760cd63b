/* The parameters of CLBlast's tiled SGEMM kernel. */
#pragma once

#include "backend/opencl/ops/recipe.h"

/* Positions in a recipe's numbers, under CLBlast's names. */
enum xgemm_parameter {
    XGEMM_GEMMK,
    XGEMM_KREG,
    XGEMM_KWG,
    XGEMM_KWI,
    XGEMM_MDIMA,
    XGEMM_MDIMC,
    XGEMM_MWG,
    XGEMM_NDIMB,
    XGEMM_NDIMC,
    XGEMM_NWG,
    XGEMM_SA,
    XGEMM_SB,
    XGEMM_STRM,
    XGEMM_STRN,
    XGEMM_VWM,
    XGEMM_VWN,
};

struct xgemm_set {
    const char *gfx; /* how the targets' names start */
    uint32_t numbers[XGEMM_PARAMETERS];
};

extern const struct xgemm_set xgemm_sets[];
extern const size_t xgemm_set_count;

/* Leaves `numbers` alone where CLBlast's own choice is as good as ours. */
void xgemm_default(const struct device *device, uint32_t numbers[static XGEMM_PARAMETERS]);

/* CLBlast's constraints for GEMMK=0, which it does not check itself, and the baseline's limits. */
bool xgemm_is_valid(const uint32_t numbers[static XGEMM_PARAMETERS]);
/* Whether the parameter is 0 or 1. The others are powers of two. */
bool xgemm_is_flag(size_t parameter);
