#include "graph/define.h"

struct matrix_view view_of_rows(size_t rows, size_t columns)
{
    return (struct matrix_view){
        .row = (uint32_t)columns, .column = 1, .batch = {0, (uint32_t)(rows * columns)}};
}

struct matrix_view view_transposed(struct matrix_view view)
{
    uint32_t row = view.row;
    view.row = view.column;
    view.column = row;
    return view;
}

bool gemm_accumulates(const struct node *node)
{
    return !node->in[IN_RESIDUAL] && node->params.gemm.beta != 0;
}

struct tensor *graph_gemm(struct graph *graph, const struct gemm *gemm)
{
    struct node node = {.op = OP_GEMM,
                        .params.gemm = gemm->params,
                        .in = {[IN_X] = gemm->a, [IN_Y] = gemm->b},
                        .out = {gemm->into}};
    struct gemm_params *params = &node.params.gemm;
    connect_epilogue(&node, &gemm->epilogue);
    if (params->beta == 0)
        node.in[IN_RESIDUAL] = NULL;
    if (!node.in[IN_RESIDUAL] && !gemm->into)
        params->beta = 0;
    if (!node.in[IN_RESIDUAL])
        params->residual = params->out;
    for (size_t axis = 0; axis < 2; axis++)
        params->batches[axis] += params->batches[axis] == 0;
    if (gemm->into && gemm->into->kind != TENSOR_STATE)
        return graph_refuse(graph, "gemm", "a product can be written only into a state");
    if (!gemm->into)
        node.out[0] = graph_temporary(graph, gemm->a ? gemm->a->type : TYPE_F32, gemm->shape);
    return graph_append(graph, &node);
}

/* The step along the axis `back` before the walk's last. */
static uint32_t step_from_end(const struct walk *walk, size_t term, size_t back)
{
    return back < walk->shape.rank
               ? (uint32_t)walk->views[term].strides[walk->shape.rank - 1 - back]
               : 0;
}

/* Fills the sizes and views from shapes whose last two axes are those of the matrices. */
static bool lay_out(const struct shape shapes[TERMS], const struct product_options *product,
                    struct gemm_params *params)
{
    struct walk walk = {.shape = shapes[TERM_OUT]};
    const bool transposed[TERMS] = {product->transpose_a, product->transpose_b};
    size_t rows = --walk.shape.rank - 1;
    for (size_t term = 0; term < TERMS; term++) {
        walk.views[term] = view_broadcast(&shapes[term], &shapes[TERM_OUT]);
        ptrdiff_t *steps = &walk.views[term].strides[rows];
        view_of_term(params, term)->column = (uint32_t)steps[!transposed[term]];
        steps[0] = steps[transposed[term]];
    }
    /* The rows merge with the batches, so that a stack of matrices times one is one product. */
    uint32_t depth_step = step_from_end(&walk, TERM_B, 0);
    walk.views[TERM_B].strides[rows] = 0;
    walk = walk_merged(&walk, TERMS);
    if (step_from_end(&walk, TERM_B, 0) != 0)
        walk.shape.sizes[walk.shape.rank++] = 1;
    for (size_t term = 0; term < TERMS; term++) {
        struct matrix_view *view = view_of_term(params, term);
        view->row = term == TERM_B ? depth_step : step_from_end(&walk, term, 0);
        view->batch[1] = step_from_end(&walk, term, 1);
        view->batch[0] = step_from_end(&walk, term, 2);
    }
    params->m = (uint32_t)shape_from_end(&walk.shape, 0);
    params->n = (uint32_t)shape_width(&shapes[TERM_OUT]);
    params->batches[1] = (uint32_t)shape_from_end(&walk.shape, 1);
    params->batches[0] = (uint32_t)shape_from_end(&walk.shape, 2);
    return walk.shape.rank <= 3;
}

/* NumPy drops the axis that it gave to a vector. */
static struct shape without_vector_axes(struct shape shape, bool rows, bool columns)
{
    if (rows) {
        shape.sizes[shape.rank - 2] = shape.sizes[shape.rank - 1];
        shape.sizes[--shape.rank] = 0;
    }
    if (columns)
        shape.sizes[--shape.rank] = 0;
    return shape;
}

/* The reverse, for a shape that broadcasts to the result. */
static struct shape with_vector_axes(struct shape shape, bool rows, bool columns)
{
    if (columns)
        shape.sizes[shape.rank++] = 1;
    if (rows && shape.rank > 0) {
        shape.sizes[shape.rank] = shape.sizes[shape.rank - 1];
        shape.sizes[shape.rank++ - 1] = 1;
    }
    return shape;
}

struct tensor *graph_product(struct graph *graph, struct tensor *a, struct tensor *b,
                             const struct product_options *product)
{
    if (!a || !b || a->shape.rank == 0 || b->shape.rank == 0)
        return graph_refuse(graph, "gemm", "a factor is missing or has no axes");
    bool row = a->shape.rank == 1, column = b->shape.rank == 1;
    struct shape shapes[TERMS] = {with_vector_axes(a->shape, row, false),
                                  with_vector_axes(b->shape, false, column)};
    size_t k = shape_from_end(&shapes[TERM_A], product->transpose_a);
    struct shape a_stack = shapes[TERM_A], b_stack = shapes[TERM_B], *whole = &shapes[TERM_OUT];
    a_stack.rank -= 2;
    b_stack.rank -= 2;
    if (k != shape_from_end(&shapes[TERM_B], !product->transpose_b) ||
        !shape_broadcast(&a_stack, &b_stack, whole))
        return graph_refuse(graph, "gemm", "the factors' shapes do not match");
    whole->sizes[whole->rank++] = shape_from_end(&shapes[TERM_A], !product->transpose_a);
    whole->sizes[whole->rank++] = shape_from_end(&shapes[TERM_B], product->transpose_b);
    struct gemm gemm = {
        .a = a,
        .b = b,
        .params = {.k = (uint32_t)k, .alpha = product->alpha, .beta = product->beta},
        .epilogue = product->epilogue,
        .shape = without_vector_axes(*whole, row, column)};
    const struct tensor *residual = product->epilogue.residual;
    if (residual && !shape_broadcasts_to(&residual->shape, &gemm.shape))
        return graph_refuse(graph, "gemm", "the residual does not broadcast to the product");
    if (shape_count(whole) == 0 || (k == 0 && !residual && !product->epilogue.bias))
        return graph_fill(graph, a->type, gemm.shape, 0);
    shapes[TERM_RESIDUAL] = residual ? with_vector_axes(residual->shape, row, column) : *whole;
    if (lay_out(shapes, product, &gemm.params))
        return graph_gemm(graph, &gemm);
    if (residual)
        return graph_refuse(graph, "gemm", "the leading axes broadcast in more than two ways");
    /* Factors that are copied out to every matrix have one run. */
    struct shape stack = *whole;
    stack.sizes[stack.rank - 2] = stack.sizes[stack.rank - 1] = 1;
    a = graph_expand(graph, a, stack);
    return graph_product(graph, a, graph_expand(graph, b, stack), product);
}

struct stepping {
    size_t sizes[4], steps[4];
};

static struct stepping stepping_of(const struct gemm_params *params, const struct matrix_view *view,
                                   size_t rows, size_t columns)
{
    return (struct stepping){{params->batches[0], params->batches[1], rows, columns},
                             {view->batch[0], view->batch[1], view->row, view->column}};
}

static bool lies_within(const struct gemm_params *params, const struct matrix_view *view,
                        size_t rows, size_t columns, const struct tensor *tensor)
{
    struct stepping stepping = stepping_of(params, view, rows, columns);
    size_t last = view->offset, reach;
    for (size_t axis = 0; axis < 4; axis++) {
        if (stepping.sizes[axis] == 0 ||
            !size_multiply(stepping.sizes[axis] - 1, stepping.steps[axis], &reach) ||
            !size_add(last, reach, &last))
            return false;
    }
    return last < shape_count(&tensor->shape) && shape_count(&tensor->shape) <= UINT32_MAX;
}

/* Whether each step clears all that the smaller steps reach, so no value is written twice. */
static bool is_nested(const struct stepping *stepping)
{
    for (size_t axis = 0; axis < 4; axis++) {
        size_t reach = 0;
        for (size_t other = 0; other < 4; other++) {
            if (other != axis && stepping->steps[other] <= stepping->steps[axis])
                reach += (stepping->sizes[other] - 1) * stepping->steps[other];
        }
        if (stepping->sizes[axis] > 1 && stepping->steps[axis] <= reach)
            return false;
    }
    return true;
}

static const char *infer(const struct node *node, struct results *results)
{
    const struct gemm_params *params = &node->params.gemm;
    const struct tensor *out = node->out[0], *residual = node->in[IN_RESIDUAL];
    size_t m = params->m, n = params->n, k = params->k;
    if (!out || (out->type != TYPE_F32 && out->type != TYPE_F64) || !all_are(node, out->type))
        return "an operand is not fp32";
    if (!lies_within(params, &params->a, m, k, node->in[IN_X]) ||
        !lies_within(params, &params->b, k, n, node->in[IN_Y]) ||
        !lies_within(params, &params->out, m, n, out) ||
        (residual && !lies_within(params, &params->residual, m, n, residual)))
        return "a matrix is empty, too large, or reaches beyond its tensor";
    struct stepping written = stepping_of(params, &params->out, m, n);
    if (!is_nested(&written))
        return "the results overlap";
    if (out == node->in[IN_X] || out == node->in[IN_Y] || out == residual ||
        out == node->in[IN_BIAS])
        return "the result is also an operand";
    if (out->kind != TENSOR_STATE &&
        (gemm_accumulates(node) || m * n * gemm_matrices(params) != shape_count(&out->shape)))
        return "the product does not fill its result";
    produce(results, 0, out->type, out->shape);
    return bias_has(node, n) ? NULL : "the bias does not have a value for each column";
}

static void reference(const struct node *node, const struct operands *operands)
{
    const struct gemm_params *gemm = &node->params.gemm;
    enum type type = node->out[0]->type;
    const void *bias = operands->in[IN_BIAS];
    const void *old = gemm_accumulates(node) ? operands->out[0] : operands->in[IN_RESIDUAL];
    for (size_t index = 0; index < gemm_matrices(gemm) * gemm->m * gemm->n; index++) {
        size_t column = index % gemm->n, row = index / gemm->n % gemm->m,
               matrix = index / gemm->n / gemm->m;
        size_t a = gemm_place(gemm, &gemm->a, matrix, row, 0),
               b = gemm_place(gemm, &gemm->b, matrix, 0, column);
        double sum = 0;
        for (size_t i = 0; i < gemm->k; i++)
            sum += wide_load(type, operands->in[IN_X], a + i * gemm->a.column) *
                   wide_load(type, operands->in[IN_Y], b + i * gemm->b.row);
        sum = gemm->alpha * sum + (bias ? wide_load(type, bias, column) : 0);
        double residual =
            gemm->beta != 0
                ? wide_load(type, old, gemm_place(gemm, &gemm->residual, matrix, row, column))
                : 0;
        wide_store(type, operands->out[0], gemm_place(gemm, &gemm->out, matrix, row, column),
                   apply_epilogue(&node->params, sum, gemm->beta * residual));
    }
}

static struct matrix_view stack_of(size_t rows, size_t columns, bool transposed)
{
    return transposed ? view_transposed(view_of_rows(columns, rows)) : view_of_rows(rows, columns);
}

struct form gemm_form(size_t m, size_t n, size_t k, unsigned transposes)
{
    struct form form = {.op = OP_GEMM};
    form.params.gemm = (struct gemm_params){.m = (uint32_t)m,
                                            .n = (uint32_t)n,
                                            .k = (uint32_t)k,
                                            .alpha = 1,
                                            .a = stack_of(m, k, transposes & TRANSPOSE_A),
                                            .b = stack_of(k, n, transposes & TRANSPOSE_B),
                                            .residual = view_of_rows(m, n),
                                            .out = view_of_rows(m, n)};
    return form;
}

static struct shape holding(const struct gemm_params *params, const struct matrix_view *view,
                            size_t rows, size_t columns)
{
    return SHAPE(gemm_place(params, view, gemm_matrices(params) - 1, rows - 1, columns - 1) + 1);
}

/* The sizes and views are those of the form, or else of the extent. */
static struct tensor *make_example(struct example *example)
{
    const struct extent *extent = &example->extent;
    struct node *node = &example->node;
    struct gemm_params *params = &node->params.gemm;
    if (params->m == 0)
        *params = gemm_form(extent->rows, extent->outputs, extent->width, TRANSPOSE_B).params.gemm;
    size_t m = params->m, n = params->n, k = params->k;
    for (size_t axis = 0; axis < 2; axis++)
        params->batches[axis] += params->batches[axis] == 0;
    if (!example->form.in[IN_RESIDUAL])
        params->residual = params->out;
    example->form.in[IN_X] = example->form.in[IN_Y] = TYPE_F32;
    example_scale(example_port(example, IN_X, holding(params, &params->a, m, k)), k);
    example_port(example, IN_Y, holding(params, &params->b, k, n));
    example_port(example, IN_BIAS, SHAPE(n));
    example_port(example, IN_RESIDUAL, holding(params, &params->residual, m, n));
    struct shape out = holding(params, &params->out, m, n);
    bool in_place = gemm_accumulates(node) || shape_count(&out) != m * n * gemm_matrices(params);
    node->out[0] = in_place ? example_tensor(example, TENSOR_STATE, TYPE_F32, out)
                            : graph_temporary(&example->graph, TYPE_F32, out);
    return graph_append(&example->graph, &example->node);
}

const struct op_traits gemm_op = {
    .name = "gemm",
    .required = {[IN_X] = true, [IN_Y] = true},
    .infer = infer,
    .reference = reference,
    FORMS({.op = OP_GEMM}),
    .example = make_example,
};
