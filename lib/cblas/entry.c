/* The two functions of libclinfer-cblas. */
#include "cblas/offload.h"
#include "cblas/system.h"

#include <stdio.h>

CLINFER_API cblas_sgemm_fn cblas_sgemm;
CLINFER_API fortran_sgemm_fn sgemm_;

/* The handlers of bad arguments, which a program may define. */
CLINFER_API __attribute__((weak)) void xerbla_(const char *name, const int *position,
                                               size_t name_length);
CLINFER_API __attribute__((weak)) void cblas_xerbla(int position, const char *name,
                                                    const char *format, ...);

/* The reference cblas_sgemm calls sgemm_, and so comes back here. */
static _Thread_local bool entered;

static bool is_transpose(int transpose)
{
    return transpose >= CLINFER_NO_TRANSPOSE && transpose <= CLINFER_CONJUGATE_TRANSPOSE;
}

/* Whether the rows of op(X) lie in one piece. */
static bool is_by_rows(const struct product *product, int transpose)
{
    return (product->layout == CLINFER_ROW_MAJOR) == (transpose == CLINFER_NO_TRANSPOSE);
}

static bool holds(const struct product *product, int transpose, int rows, int columns, int leading)
{
    return leading >= 1 && leading >= (is_by_rows(product, transpose) ? columns : rows);
}

/* The position of the first bad argument of cblas_sgemm, or 0. */
static int find_mistake(const struct product *p)
{
    const bool bad[] = {
        [1] = p->layout != CLINFER_ROW_MAJOR && p->layout != CLINFER_COLUMN_MAJOR,
        [2] = !is_transpose(p->transpose_a),
        [3] = !is_transpose(p->transpose_b),
        [4] = p->m < 0,
        [5] = p->n < 0,
        [6] = p->k < 0,
        [9] = !holds(p, p->transpose_a, p->m, p->k, p->lda),
        [11] = !holds(p, p->transpose_b, p->k, p->n, p->ldb),
        [14] = !holds(p, CLINFER_NO_TRANSPOSE, p->m, p->n, p->ldc),
    };
    for (int position = 1; position < (int)sizeof bad; position++) {
        if (bad[position])
            return position;
    }
    return 0;
}

static size_t place(const struct product *product, int transpose, int leading, int row, int column)
{
    return is_by_rows(product, transpose) ? (size_t)row * (size_t)leading + (size_t)column
                                          : (size_t)column * (size_t)leading + (size_t)row;
}

/* For a machine without any BLAS. */
static void multiply_plainly(const struct product *p)
{
    for (int i = 0; i < p->m; i++) {
        for (int j = 0; j < p->n; j++) {
            float sum = 0, *out = &p->c[place(p, CLINFER_NO_TRANSPOSE, p->ldc, i, j)];
            for (int l = 0; l < p->k && p->alpha != 0; l++)
                sum += p->a[place(p, p->transpose_a, p->lda, i, l)] *
                       p->b[place(p, p->transpose_b, p->ldb, l, j)];
            *out = p->alpha * sum + (p->beta != 0 ? p->beta * *out : 0);
        }
    }
}

/* Returns false if the call is left to the system's BLAS, which also judges its bad arguments. */
static bool handle(const struct product *product, bool has_blas, bool is_fortran)
{
    int position = find_mistake(product);
    if (position == 0 && offload(product, has_blas))
        return true;
    if (has_blas)
        return false;
    if (position == 0)
        multiply_plainly(product);
    else if (is_fortran && xerbla_)
        xerbla_("SGEMM ", &(int){position - 1}, sizeof "SGEMM " - 1);
    else if (!is_fortran && cblas_xerbla)
        cblas_xerbla(position, "cblas_sgemm", "");
    else
        fprintf(stderr, "parameter %d of %s has an illegal value\n", position - is_fortran,
                is_fortran ? "SGEMM" : "cblas_sgemm");
    return true;
}

void cblas_sgemm(int layout, int transpose_a, int transpose_b, int m, int n, int k, float alpha,
                 const float *a, int lda, const float *b, int ldb, float beta, float *c, int ldc)
{
    cblas_sgemm_fn *next = system_blas().cblas;
    struct product product = {layout, transpose_a, transpose_b, m,    n, k, lda,
                              ldb,    ldc,         alpha,       beta, a, b, c};
    bool nested = entered;
    entered = true;
    bool handled = !(nested && next) && handle(&product, next != NULL, false);
    if (next && !handled)
        next(layout, transpose_a, transpose_b, m, n, k, alpha, a, lda, b, ldb, beta, c, ldc);
    entered = nested;
}

static int transpose_of(char letter)
{
    return letter == 'N' || letter == 'n'   ? CLINFER_NO_TRANSPOSE
           : letter == 'T' || letter == 't' ? CLINFER_TRANSPOSE
           : letter == 'C' || letter == 'c' ? CLINFER_CONJUGATE_TRANSPOSE
                                            : 0;
}

void sgemm_(const char *transpose_a, const char *transpose_b, const int *m, const int *n,
            const int *k, const float *alpha, const float *a, const int *lda, const float *b,
            const int *ldb, const float *beta, float *c, const int *ldc, size_t length_a,
            size_t length_b)
{
    (void)length_a, (void)length_b;
    fortran_sgemm_fn *next = system_blas().fortran;
    struct product product = {.layout = CLINFER_COLUMN_MAJOR,
                              .transpose_a = transpose_of(*transpose_a),
                              .transpose_b = transpose_of(*transpose_b),
                              .m = *m,
                              .n = *n,
                              .k = *k,
                              .lda = *lda,
                              .ldb = *ldb,
                              .ldc = *ldc,
                              .alpha = *alpha,
                              .beta = *beta,
                              .a = a,
                              .b = b,
                              .c = c};
    bool nested = entered;
    entered = true;
    bool handled = !(nested && next) && handle(&product, next != NULL, true);
    if (next && !handled)
        next(transpose_a, transpose_b, m, n, k, alpha, a, lda, b, ldb, beta, c, ldc, 1, 1);
    entered = nested;
}
