/* The BLAS that the program would have called without us. */
#pragma once

#include "cblas/product.h"

/* Either may be NULL. */
struct system_blas {
    cblas_sgemm_fn *cblas;
    fortran_sgemm_fn *fortran;
};

struct system_blas system_blas(void);
