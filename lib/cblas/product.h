/* The arguments of cblas_sgemm, and the two forms of the function. */
#pragma once

#include <clinfer/maths.h>

struct product {
    int layout, transpose_a, transpose_b, m, n, k, lda, ldb, ldc;
    float alpha, beta;
    const float *a, *b;
    float *c;
};

typedef void cblas_sgemm_fn(int layout, int transpose_a, int transpose_b, int m, int n, int k,
                            float alpha, const float *a, int lda, const float *b, int ldb,
                            float beta, float *c, int ldc);
/* Fortran passes the lengths of its two strings last. C callers leave them out. */
typedef void fortran_sgemm_fn(const char *transpose_a, const char *transpose_b, const int *m,
                              const int *n, const int *k, const float *alpha, const float *a,
                              const int *lda, const float *b, const int *ldb, const float *beta,
                              float *c, const int *ldc, size_t length_a, size_t length_b);
