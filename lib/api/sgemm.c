/* CBLAS's arguments as an OP_GEMM. */
#include "api/calls.h"
#include "api/required.h"

#include <clinfer/maths.h>

#include <stdlib.h>
#include <string.h>

#define NAME "sgemm"

/* `count` matrices as they lie in memory: `lines` runs of `length` floats, `leading` apart. */
struct matrices {
    size_t lines, length, leading, stride, offset, count;
    bool turned; /* a line is a column of the row-major factor */
};

/* Row-major, in the order A, B, C. */
struct sgemm {
    struct matrices of[3];
    size_t m, n, k, count;
    float alpha, beta;
    bool swapped; /* A and B have changed places */
};

enum {
    A,
    B,
    C
};

struct operand {
    clinfer_transpose transpose;
    size_t offset, leading, stride;
};

static bool only_scales(const struct sgemm *product)
{
    return product->k == 0 || product->alpha == 0;
}

static bool changes_nothing(const struct sgemm *product)
{
    return product->m == 0 || product->n == 0 || product->count == 0 ||
           (only_scales(product) && product->beta == 1);
}

/* The floats from the start of the memory to the end of the last matrix; SIZE_MAX on overflow. */
static size_t reach_of(const struct matrices *matrices)
{
    size_t across, down, reach;
    if (matrices->lines == 0 || matrices->length == 0 || matrices->count == 0)
        return 0;
    bool fits = size_multiply(matrices->count - 1, matrices->stride, &across) &&
                size_multiply(matrices->lines - 1, matrices->leading, &down) &&
                size_add(across, down, &reach) && size_add(reach, matrices->length, &reach) &&
                size_add(reach, matrices->offset, &reach);
    return fits ? reach : SIZE_MAX;
}

/* The matrices of C may follow one another, or lie side by side within the same lines. */
static bool results_overlap(const struct matrices *c)
{
    if (c->count < 2 || c->lines == 0 || c->length == 0)
        return false;
    bool in_turn = c->stride >= (c->lines - 1) * c->leading + c->length;
    bool side_by_side =
        c->stride >= c->length && (c->count - 1) * c->stride + c->length <= c->leading;
    return !in_turn && !side_by_side;
}

/* A column-major C = A B is the row-major C^T = B^T A^T in the same memory. */
static clinfer_status describe(clinfer_layout layout, const struct operand operands[3],
                               struct sgemm *product, clinfer_error *error)
{
    if (layout != CLINFER_ROW_MAJOR && layout != CLINFER_COLUMN_MAJOR)
        return FAIL(error, CLINFER_ERROR_INPUT, NAME, "%d is not a layout", (int)layout);
    product->swapped = layout == CLINFER_COLUMN_MAJOR;
    size_t m = product->swapped ? product->n : product->m;
    size_t n = product->swapped ? product->m : product->n;
    const size_t sizes[3][2] = {{m, product->k}, {product->k, n}, {m, n}};
    product->m = m;
    product->n = n;
    for (size_t given = A; given <= C; given++) {
        const struct operand *operand = &operands[given];
        size_t place = product->swapped && given != C ? B - given : given;
        if (operand->transpose < CLINFER_NO_TRANSPOSE ||
            operand->transpose > CLINFER_CONJUGATE_TRANSPOSE)
            return FAIL(error, CLINFER_ERROR_INPUT, NAME, "%d is not a transpose",
                        (int)operand->transpose);
        bool turned = operand->transpose != CLINFER_NO_TRANSPOSE;
        bool shared = given != C && operand->stride == 0 && product->count > 0;
        struct matrices *matrices = &product->of[place];
        *matrices = (struct matrices){.lines = sizes[place][turned],
                                      .length = sizes[place][!turned],
                                      .leading = operand->leading,
                                      .stride = operand->stride,
                                      .offset = operand->offset,
                                      .count = shared ? 1 : product->count,
                                      .turned = turned};
        if (matrices->leading < size_max(matrices->length, 1))
            return FAIL(error, CLINFER_ERROR_INPUT, NAME, "ld%c is %zu, and must be at least %zu",
                        (int)('a' + given), matrices->leading, size_max(matrices->length, 1));
        if (reach_of(matrices) > PTRDIFF_MAX / sizeof(float))
            return FAIL(error, CLINFER_ERROR_INPUT, NAME, "%c is too large", (int)('A' + given));
    }
    if (results_overlap(&product->of[C]))
        return FAIL(error, CLINFER_ERROR_INPUT, NAME, "stride_c makes the results overlap");
    return CLINFER_OK;
}

static struct matrix_view view_of(const struct matrices *matrices)
{
    uint32_t leading = (uint32_t)(matrices->lines > 1 ? matrices->leading : matrices->length);
    return (struct matrix_view){.offset = (uint32_t)matrices->offset,
                                .row = matrices->turned ? 1 : leading,
                                .column = matrices->turned ? leading : 1,
                                .batch = {0, matrices->count > 1 ? (uint32_t)matrices->stride : 0}};
}

/* Without factors, C is scaled by adding the product of two zeros. */
static void build(struct graph *graph, const struct call *call)
{
    static const float zero;
    struct gemm gemm = {.params = call->gemm,
                        .into = call_view(graph, call->out, SHAPE(call->out_count))};
    if (call->in[A]) {
        gemm.a = call_view(graph, call->in[A], SHAPE(call->in_counts[A]));
        gemm.b = call_view(graph, call->in[B], SHAPE(call->in_counts[B]));
    } else {
        gemm.a = gemm.b = graph_input(graph, TYPE_F32, SHAPE(1), &zero);
    }
    graph_gemm(graph, &gemm);
}

static clinfer_status call_for(const struct sgemm *product, struct call *call, clinfer_error *error)
{
    *call = (struct call){.build = build,
                          .name = NAME,
                          .out_count = reach_of(&product->of[C]),
                          .gemm = {.m = (uint32_t)product->m,
                                   .n = (uint32_t)product->n,
                                   .k = 1,
                                   .batches = {1, (uint32_t)product->count},
                                   .beta = product->beta,
                                   .out = view_of(&product->of[C])}};
    if (!only_scales(product)) {
        call->in_counts[A] = reach_of(&product->of[A]);
        call->in_counts[B] = reach_of(&product->of[B]);
        call->gemm.k = (uint32_t)product->k;
        call->gemm.alpha = product->alpha;
        call->gemm.a = view_of(&product->of[A]);
        call->gemm.b = view_of(&product->of[B]);
    }
    if (size_max(call->out_count, size_max(call->in_counts[A], call->in_counts[B])) > UINT32_MAX)
        return FAIL(error, CLINFER_ERROR_UNSUPPORTED, NAME, "a matrix spans 2^32 floats or more");
    return CLINFER_OK;
}

clinfer_status clinfer_buffer_sgemm_batched(clinfer_layout layout, clinfer_transpose transpose_a,
                                            clinfer_transpose transpose_b, size_t m, size_t n,
                                            size_t k, float alpha, clinfer_buffer *a,
                                            size_t offset_a, size_t lda, size_t stride_a,
                                            clinfer_buffer *b, size_t offset_b, size_t ldb,
                                            size_t stride_b, float beta, clinfer_buffer *c,
                                            size_t offset_c, size_t ldc, size_t stride_c,
                                            size_t count, clinfer_error *error)
{
    struct sgemm product = {.m = m, .n = n, .k = k, .count = count, .alpha = alpha, .beta = beta};
    const struct operand operands[] = {{transpose_a, offset_a, lda, stride_a},
                                       {transpose_b, offset_b, ldb, stride_b},
                                       {CLINFER_NO_TRANSPOSE, offset_c, ldc, stride_c}};
    struct call call;
    clinfer_status status = describe(layout, operands, &product, error);
    if (status != CLINFER_OK || changes_nothing(&product))
        return status;
    RETURN_IF_NULL(error, c);
    if (!only_scales(&product)) {
        RETURN_IF_NULL(error, a);
        RETURN_IF_NULL(error, b);
    }
    status = call_for(&product, &call, error);
    clinfer_buffer *in[CALL_INPUTS] = {product.swapped ? b : a, product.swapped ? a : b};
    return status == CLINFER_OK ? call_run(&call, in, c, error) : status;
}

clinfer_status clinfer_buffer_sgemm(clinfer_layout layout, clinfer_transpose transpose_a,
                                    clinfer_transpose transpose_b, size_t m, size_t n, size_t k,
                                    float alpha, clinfer_buffer *a, size_t offset_a, size_t lda,
                                    clinfer_buffer *b, size_t offset_b, size_t ldb, float beta,
                                    clinfer_buffer *c, size_t offset_c, size_t ldc,
                                    clinfer_error *error)
{
    return clinfer_buffer_sgemm_batched(layout, transpose_a, transpose_b, m, n, k, alpha, a,
                                        offset_a, lda, 0, b, offset_b, ldb, 0, beta, c, offset_c,
                                        ldc, 0, 1, error);
}

/* The same matrices without gaps. */
static struct matrices packed(struct matrices matrices)
{
    matrices.leading = matrices.length;
    matrices.stride = matrices.lines * matrices.length;
    return matrices;
}

static bool is_packed(const struct matrices *matrices)
{
    return (matrices->lines == 1 || matrices->leading == matrices->length) &&
           (matrices->count == 1 || matrices->stride == matrices->lines * matrices->length);
}

static size_t start_of(const struct matrices *matrices, size_t line)
{
    return line / matrices->lines * matrices->stride + line % matrices->lines * matrices->leading;
}

static void copy_lines(const struct matrices *to, float *target, const struct matrices *from,
                       const float *source)
{
    for (size_t line = 0; line < from->count * from->lines; line++)
        memcpy(target + start_of(to, line), source + start_of(from, line),
               from->length * sizeof(float));
}

static void scale_on_host(const struct matrices *matrices, float *c, float beta)
{
    for (size_t line = 0; line < matrices->count * matrices->lines; line++) {
        float *values = c + start_of(matrices, line);
        for (size_t i = 0; i < matrices->length; i++)
            values[i] = beta == 0 ? 0 : beta * values[i];
    }
}

/* Gaps may be another thread's, so only the matrices travel. A C that is read is replaced last. */
static clinfer_status multiply_on_host(clinfer_compute *compute, const struct sgemm *given,
                                       const float *a, const float *b, float *c,
                                       clinfer_error *error)
{
    struct sgemm product = *given;
    for (size_t index = A; index <= C; index++)
        product.of[index] = packed(given->of[index]);
    struct call call;
    clinfer_status status = call_for(&product, &call, error);
    const float *sources[] = {a, b, given->beta != 0 ? c : NULL};
    float *copies[3] = {0};
    for (size_t index = A; index <= C && status == CLINFER_OK; index++) {
        bool has_gaps = !is_packed(&given->of[index]);
        if (!has_gaps && (index != C || given->beta == 0))
            continue;
        copies[index] = malloc(size_max(reach_of(&product.of[index]), 1) * sizeof(float));
        if (!copies[index]) {
            status = FAIL_MEMORY(error, NAME);
        } else if (has_gaps && sources[index]) {
            copy_lines(&product.of[index], copies[index], &given->of[index], sources[index]);
            sources[index] = copies[index];
        }
    }
    /* The result must not land on the packed C, which a second attempt would read again. */
    float *result = copies[C] ? copies[C] : c, *spare = NULL;
    if (status == CLINFER_OK && sources[C] && sources[C] == copies[C]) {
        result = spare = malloc(size_max(call.out_count, 1) * sizeof(float));
        status = spare ? CLINFER_OK : FAIL_MEMORY(error, NAME);
    }
    if (status == CLINFER_OK) {
        call.in[A] = compute_scratch(compute, A, call.in_counts[A]);
        call.in[B] = compute_scratch(compute, B, call.in_counts[B]);
        call.out = compute_scratch(compute, C, call.out_count);
        struct transfers transfers = {{sources[A], sources[B]}, sources[C], result};
        status = call_run_on_host(compute, &call, &transfers, error);
    }
    if (status == CLINFER_OK && result != c)
        copy_lines(&given->of[C], c, &product.of[C], result);
    for (size_t index = A; index <= C; index++)
        free(copies[index]);
    free(spare);
    return status;
}

clinfer_status clinfer_sgemm_batched(clinfer_compute *compute, clinfer_layout layout,
                                     clinfer_transpose transpose_a, clinfer_transpose transpose_b,
                                     size_t m, size_t n, size_t k, float alpha, const float *a,
                                     size_t lda, size_t stride_a, const float *b, size_t ldb,
                                     size_t stride_b, float beta, float *c, size_t ldc,
                                     size_t stride_c, size_t count, clinfer_error *error)
{
    RETURN_IF_NULL(error, compute);
    struct sgemm product = {.m = m, .n = n, .k = k, .count = count, .alpha = alpha, .beta = beta};
    const struct operand operands[] = {{transpose_a, 0, lda, stride_a},
                                       {transpose_b, 0, ldb, stride_b},
                                       {CLINFER_NO_TRANSPOSE, 0, ldc, stride_c}};
    clinfer_status status = describe(layout, operands, &product, error);
    if (status != CLINFER_OK || changes_nothing(&product))
        return status;
    RETURN_IF_NULL(error, c);
    if (only_scales(&product)) {
        scale_on_host(&product.of[C], c, beta);
        return CLINFER_OK;
    }
    RETURN_IF_NULL(error, a);
    RETURN_IF_NULL(error, b);
    return multiply_on_host(compute, &product, product.swapped ? b : a, product.swapped ? a : b, c,
                            error);
}

clinfer_status clinfer_sgemm(clinfer_compute *compute, clinfer_layout layout,
                             clinfer_transpose transpose_a, clinfer_transpose transpose_b, size_t m,
                             size_t n, size_t k, float alpha, const float *a, size_t lda,
                             const float *b, size_t ldb, float beta, float *c, size_t ldc,
                             clinfer_error *error)
{
    return clinfer_sgemm_batched(compute, layout, transpose_a, transpose_b, m, n, k, alpha, a, lda,
                                 0, b, ldb, 0, beta, c, ldc, 0, 1, error);
}
