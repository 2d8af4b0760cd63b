#include "graph/dense.h"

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

struct image_sizes image_sizes_of(const struct tensor *tensor)
{
    const struct shape *shape = &tensor->shape;
    return (struct image_sizes){shape->sizes[0], shape->sizes[1],
                                shape->rank == 4 ? shape->sizes[2] : 1, shape_width(shape)};
}

static uint32_t or_one(uint32_t value)
{
    return value ? value : 1;
}

static void connect_epilogue(struct node *node, const struct epilogue *epilogue)
{
    node->in[IN_BIAS] = epilogue->bias;
    node->in[IN_RESIDUAL] = epilogue->residual;
    node->params.activation = epilogue->activation;
    node->params.slope = epilogue->slope;
    node->params.residual_first = epilogue->residual_first;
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
        params->batches[axis] = or_one(params->batches[axis]);
    if (gemm->into && gemm->into->kind != TENSOR_STATE)
        return graph_refuse(graph, "gemm", "a product can be written only into a state");
    if (!gemm->into)
        node.out[0] = graph_temporary(graph, TYPE_F32, gemm->shape);
    return graph_append(graph, &node);
}

/* A run of axes along which every term moves by a fixed step. */
struct run {
    size_t size, steps[TERMS];
};

static bool continues(const struct run *outer, const struct run *inner)
{
    for (size_t term = 0; term < TERMS; term++) {
        if (outer->steps[term] != inner->steps[term] * inner->size)
            return false;
    }
    return true;
}

/* Fills the sizes and views from shapes whose last two axes are those of the matrices. */
static bool lay_out(const struct shape shapes[TERMS], const struct product *product,
                    struct gemm_params *params)
{
    const struct shape *whole = &shapes[TERM_OUT];
    size_t steps[TERMS][MAX_RANK], rows = whole->rank - 2, count = 1;
    for (size_t term = 0; term < TERMS; term++)
        shape_strides(&shapes[term], whole, steps[term]);
    size_t a_along = rows + !product->transpose_a, b_along = rows + product->transpose_b;
    /* The rows are the first run, so that a stack of matrices times one matrix is one product. */
    struct run runs[MAX_RANK] = {{whole->sizes[rows],
                                  {steps[TERM_A][rows + product->transpose_a], 0,
                                   steps[TERM_RESIDUAL][rows], steps[TERM_OUT][rows]}}};
    for (size_t axis = rows; axis-- > 0;) {
        struct run run = {.size = whole->sizes[axis]}, *last = &runs[count - 1];
        for (size_t term = 0; term < TERMS; term++)
            run.steps[term] = steps[term][axis];
        if (last->size == 1 && run.steps[TERM_B] == 0)
            *last = run;
        else if (run.size == 1 || continues(&run, last))
            last->size *= run.size;
        else
            runs[count++] = run;
    }
    for (size_t term = 0; term < TERMS; term++)
        *view_of_term(params, term) = (struct matrix_view){
            .row = (uint32_t)runs[0].steps[term],
            .column = (uint32_t)steps[term][rows + 1],
            .batch = {(uint32_t)runs[2].steps[term], (uint32_t)runs[1].steps[term]}};
    params->a.column = (uint32_t)steps[TERM_A][a_along];
    params->b.row = (uint32_t)steps[TERM_B][b_along];
    params->b.column = (uint32_t)steps[TERM_B][rows + !product->transpose_b];
    params->m = (uint32_t)runs[0].size;
    params->n = (uint32_t)shape_width(whole);
    params->batches[0] = (uint32_t)runs[2].size;
    params->batches[1] = (uint32_t)runs[1].size;
    return count <= 3;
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
                             const struct product *product)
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
    struct shape joint;
    if (residual && (!shape_broadcast(&residual->shape, &gemm.shape, &joint) ||
                     !shape_equal(&joint, &gemm.shape)))
        return graph_refuse(graph, "gemm", "the residual does not broadcast to the product");
    shapes[TERM_RESIDUAL] = residual ? with_vector_axes(residual->shape, row, column) : *whole;
    if (!lay_out(shapes, product, &gemm.params))
        return graph_refuse(graph, "gemm", "the leading axes broadcast in more than two ways");
    return graph_gemm(graph, &gemm);
}

static struct node window_node(enum op op, struct tensor *x, const struct window_axis *axes)
{
    struct node node = {.op = op, .in = {[IN_X] = x}};
    struct window_axis *own = node.params.sliding.axes;
    bool flat = !x || x->shape.rank < 4;
    own[0] = flat ? (struct window_axis){.size = 1} : axes[0];
    own[1] = axes[!flat];
    for (size_t axis = 0; axis < 2; axis++) {
        own[axis].stride = or_one(own[axis].stride);
        own[axis].dilation = or_one(own[axis].dilation);
    }
    return node;
}

struct tensor *graph_conv(struct graph *graph, struct tensor *x,
                          const struct convolution *convolution)
{
    struct node node = window_node(OP_CONV, x, convolution->axes);
    struct window_params *params = &node.params.sliding;
    node.in[IN_WEIGHT] = convolution->weight;
    if (convolution->weight) {
        struct image_sizes filter = image_sizes_of(convolution->weight);
        params->axes[0].size = (uint32_t)filter.height;
        params->axes[1].size = (uint32_t)filter.width;
    }
    params->groups = or_one(convolution->groups);
    params->transposed = convolution->transposed;
    params->rectify_input = convolution->rectify_input;
    params->input_slope = convolution->input_slope;
    connect_epilogue(&node, &convolution->epilogue);
    return graph_append(graph, &node);
}

struct tensor *graph_pool(struct graph *graph, struct tensor *x, const struct pooling *pooling)
{
    struct node node = window_node(OP_POOL, x, pooling->axes);
    node.params.sliding.pool = pooling->kind;
    node.params.sliding.round_up = pooling->round_up;
    return graph_append(graph, &node);
}
