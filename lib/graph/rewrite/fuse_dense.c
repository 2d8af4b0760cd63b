/* Moves the small ops around a product, a convolution or a norm into it. */
#include "graph/rewrite/fuse.h"

/* A product as a walk over batches, then rows, columns and depth, with a view for each term. */
_Static_assert(TERMS == ARRAY_INPUTS, "a walk has a view for each term");
static const size_t row_axes[TERMS] = {0, 2, 0, 0}, column_axes[TERMS] = {2, 1, 1, 1};

static struct walk walk_of_product(struct gemm_params *gemm)
{
    size_t batches = gemm->batches[0] > 1 ? 2 : 1;
    struct walk walk = {
        .shape = batches == 2 ? SHAPE(gemm->batches[0], gemm->batches[1], gemm->m, gemm->n, gemm->k)
                              : SHAPE(gemm->batches[1], gemm->m, gemm->n, gemm->k)};
    for (size_t term = 0; term < TERMS; term++) {
        const struct matrix_view *matrix = view_of_term(gemm, term);
        struct view *view = &walk.views[term];
        view->offset = matrix->offset;
        view->strides[0] = matrix->batch[0];
        view->strides[batches - 1] = matrix->batch[1];
        view->strides[batches + row_axes[term]] = matrix->row;
        view->strides[batches + column_axes[term]] = matrix->column;
        for (size_t axis = 0; axis < walk.shape.rank; axis++)
            view->strides[axis] *= walk.shape.sizes[axis] > 1;
    }
    return walk;
}

/* Term `from` looks into the positions of `source`. Makes term `to` look at where its first view
 * has them. One batch axis may become two for this. */
static bool look_through(struct gemm_params *gemm, enum gemm_term from, const struct walk *source,
                         enum gemm_term to)
{
    const struct walk merged = walk_merged(source, 1);
    struct walk walk = walk_of_product(gemm);
    struct view seen[ARRAY_INPUTS];
    if (!walk_through(&walk, from, &merged, 1, seen))
        return false;
    size_t batches = walk.shape.rank - 3;
    const size_t *sizes = &walk.shape.sizes[batches];
    bool fits = batches <= 2 && sizes[0] == gemm->m && sizes[1] == gemm->n && sizes[2] == gemm->k &&
                seen[0].offset <= INT32_MAX;
    for (size_t axis = 0; axis < walk.shape.rank; axis++)
        fits = fits && seen[0].strides[axis] >= 0 && seen[0].strides[axis] <= INT32_MAX;
    if (!fits)
        return false;
    walk.views[to] = seen[0];
    gemm->batches[0] = batches == 2 ? (uint32_t)walk.shape.sizes[0] : 1;
    gemm->batches[1] = (uint32_t)walk.shape.sizes[batches - 1];
    for (size_t term = 0; term < TERMS; term++) {
        const ptrdiff_t *strides = walk.views[term].strides;
        view_of_term(gemm, term)->batch[0] = batches == 2 ? (uint32_t)strides[0] : 0;
        view_of_term(gemm, term)->batch[1] = (uint32_t)strides[batches - 1];
    }
    struct matrix_view *matrix = view_of_term(gemm, to);
    matrix->offset = (uint32_t)seen[0].offset;
    matrix->row = (uint32_t)seen[0].strides[batches + row_axes[to]];
    matrix->column = (uint32_t)seen[0].strides[batches + column_axes[to]];
    return true;
}

static bool is_copy(const struct node *node)
{
    return node && node->op == OP_MAP && node->params.map.program.count == 0;
}

/* The call's operand is all that it reads, in order. */
static bool is_whole(const struct node *node, const struct tensor *operand)
{
    return shape_count(&operand->shape) == shape_count(&node->out[0]->shape);
}

static bool absorb_factor(struct fusion *fusion, struct node *node, enum gemm_term term)
{
    const struct node *source = fusion_producer(fusion, node, node->in[term]);
    if (!source)
        return false;
    struct node product = *node;
    struct gemm_params *gemm = &product.params.gemm;
    float factor;
    if (map_scales(source, &factor)) {
        gemm->alpha *= factor;
    } else if (!is_copy(source) || !look_through(gemm, term, &source->params.map.walk, term) ||
               (view_of_term(gemm, term)->row > 1 && view_of_term(gemm, term)->column > 1)) {
        return false;
    }
    product.in[term] = source->in[0];
    return fusion_replace(fusion, node, &product);
}

static bool absorb_padding(const struct node *pad, struct node *conv)
{
    const struct pad_params *params = &pad->params.pad;
    const struct shape *padded = &pad->out[0]->shape, *bare = &pad->in[IN_X]->shape;
    if (params->mode != PAD_CONSTANT || params->value != 0 || conv->params.sliding.transposed ||
        !shape_equal(padded, &conv->in[IN_X]->shape))
        return false;
    size_t axis = 0;
    while (padded->sizes[axis] == bare->sizes[axis])
        axis++;
    size_t added = padded->sizes[axis] - bare->sizes[axis];
    if (axis < 2 || added > UINT16_MAX)
        return false;
    struct window_axis *window = &conv->params.sliding.axes[axis + 2 - padded->rank];
    window->before += (uint32_t)params->before;
    window->after += (uint32_t)(added - params->before);
    conv->in[IN_X] = pad->in[IN_X];
    return true;
}

static bool absorb_conv_input(struct fusion *fusion, struct node *node)
{
    const struct node *source = fusion_producer(fusion, node, node->in[IN_X]);
    struct node conv = *node;
    struct function_call call;
    if (!source)
        return false;
    if (source->op == OP_PAD)
        return absorb_padding(source, &conv) && fusion_replace(fusion, node, &conv);
    if (!as_call(source, &call) || call.function != FUNCTION_LEAKY_RELU || call.operands[1] ||
        !is_whole(source, call.operands[0]) || conv.params.sliding.rectify_input)
        return false;
    conv.params.sliding.rectify_input = true;
    conv.params.sliding.input_slope = call.constant;
    conv.in[IN_X] = graph_reshape(fusion->graph, call.operands[0], node->in[IN_X]->shape);
    return fusion_replace(fusion, node, &conv);
}

bool fuse_dense_inputs(struct fusion *fusion, struct node *node)
{
    if (node->op == OP_GEMM)
        return absorb_factor(fusion, node, TERM_A) || absorb_factor(fusion, node, TERM_B);
    return node->op == OP_CONV && absorb_conv_input(fusion, node);
}

static bool take_activation(const struct function_call *call, struct node *host)
{
    enum activation activation = function_activation(call->function);
    if (host->op == OP_NORM || host->params.activation || !activation ||
        (host->op == OP_MATMUL && (host->in[IN_RESIDUAL] || host->params.gated)))
        return false;
    host->params.activation = activation;
    host->params.slope = call->function == FUNCTION_LEAKY_RELU ? call->constant : 0;
    host->params.residual_first = host->in[IN_RESIDUAL] != NULL;
    return true;
}

/* Whether `addend` has a value for each position of the middle axis, and no more. */
static bool runs_along(const struct walk *addend, struct along along)
{
    const struct walk wanted = {SHAPE(along.outer, along.length, along.inner), {{0, {0, 1, 0}}}};
    struct walk a = walk_merged(addend, 1), b = walk_merged(&wanted, 1);
    return shape_equal(&a.shape, &b.shape) && views_match(a.views, b.views, a.shape.rank);
}

static bool take_addend(struct graph *graph, const struct node *sum, struct tensor *addend,
                        struct node *host)
{
    const struct shape *whole = &sum->out[0]->shape, *own = &host->out[0]->shape;
    const struct walk walk = {*whole, {view_broadcast(&addend->shape, whole)}};
    size_t count = shape_count(&addend->shape);
    struct tensor **bias = &host->in[host->op == OP_NORM ? IN_NORM_BIAS : IN_BIAS];
    struct gemm_params gemm = host->params.gemm;
    bool is_bias;
    if (host->op == OP_GEMM) {
        if (!look_through(&gemm, TERM_OUT, &walk, TERM_RESIDUAL))
            return false;
        const struct matrix_view *view = &gemm.residual;
        is_bias =
            count == gemm.n && view->column == 1 && !(view->row | view->batch[0] | view->batch[1]);
    } else {
        is_bias = runs_along(&walk, along_axis(own, host->op == OP_CONV ? 1 : own->rank - 1)) &&
                  (host->op != OP_NORM || count == tensor_width(host->in[IN_NORM_WEIGHT]));
    }
    if (is_bias && !*bias && !host->params.activation && !host->params.gated) {
        *bias = graph_reshape(graph, addend, SHAPE(count));
        return true;
    }
    if (host->in[IN_RESIDUAL] || (host->op != OP_GEMM && !is_whole(sum, addend)))
        return false;
    gemm.beta = 1;
    if (host->op == OP_GEMM)
        host->params.gemm = gemm;
    host->params.residual_first = false;
    host->in[IN_RESIDUAL] = host->op == OP_GEMM ? addend : graph_reshape(graph, addend, *own);
    return true;
}

static bool take_scale(const struct node *node, struct node *host)
{
    float factor;
    if (host->op != OP_GEMM || host->in[IN_BIAS] || host->in[IN_RESIDUAL] ||
        host->params.activation || !map_scales(node, &factor))
        return false;
    host->params.gemm.alpha *= factor;
    return true;
}

/* Copies the node that makes `operand`, if it can take more work and only `node` reads it. */
static bool find_host(const struct fusion *fusion, const struct node *node,
                      const struct tensor *operand, struct node *host)
{
    const struct node *source = fusion_producer(fusion, node, operand);
    if (!source || source->out[1] ||
        (source->op != OP_MATMUL && source->op != OP_GEMM && source->op != OP_CONV &&
         source->op != OP_NORM) ||
        fusion_usage(fusion, operand)->readers != 1 || !is_whole(node, operand))
        return false;
    *host = *source;
    return true;
}

static bool hand_over(struct fusion *fusion, struct node *node, struct node *host)
{
    host->out[0] = graph_reshape(fusion->graph, node->out[0], host->out[0]->shape);
    return fusion_replace(fusion, node, host);
}

bool fuse_epilogue(struct fusion *fusion, struct node *node)
{
    struct function_call call;
    struct node host, up;
    if (!as_call(node, &call))
        return false;
    if (!call.operands[1])
        return find_host(fusion, node, call.operands[0], &host) &&
               (take_activation(&call, &host) || take_scale(node, &host)) &&
               hand_over(fusion, node, &host);
    for (size_t side = 0; side < 2; side++) {
        struct tensor *other = call.operands[1 - side];
        if (find_host(fusion, node, call.operands[side], &host) &&
            (call.function == FUNCTION_ADD
                 ? take_addend(fusion->graph, node, other, &host)
                 : call.function == FUNCTION_MULTIPLY && find_host(fusion, node, other, &up) &&
                       take_gated(&host, &up)) &&
            hand_over(fusion, node, &host))
            return true;
    }
    return false;
}
