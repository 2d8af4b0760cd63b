/* Convolutions and pooling: kernels/product/conv.cl and kernels/product/windows.cl. */
#include "backend/opencl/ops/products.h"
#include "graph/dense.h"

#define DIRECT_GROUP 256
/* A term costs the direct kernels about as much as this many multiplications in a tile. */
#define DIRECT_COST 32

/* Each image and group is one product of the weights and the windows. */
static struct products products_of(const struct lowering *lowering)
{
    const struct node *node = lowering->node;
    const struct window_params *params = &node->params.sliding;
    struct image_sizes in = image_sizes_of(node->in[IN_X]), out = image_sizes_of(node->out[0]);
    size_t inputs = in.channels / params->groups;
    uint32_t taps = params->axes[0].size * params->axes[1].size;
    struct products products = products_with_epilogue(lowering);
    products.m = out.channels / params->groups;
    products.n = out.height * out.width;
    products.k = inputs * taps;
    products.batches[0] = in.images;
    products.batches[1] = params->groups;
    products.a.memory = pass_input(lowering, IN_WEIGHT).memory;
    products.a.view = view_of_rows(products.m, products.k);
    /* The kernels are given B transposed, and want the image itself: a channel in each row. */
    struct matrix_view image = view_of_rows(inputs, in.height * in.width);
    image.batch[0] = image.batch[1] * params->groups;
    products.b = (struct matrices){pass_input(lowering, IN_X).memory, view_transposed(image)};
    products.out.view = view_of_rows(products.m, products.n);
    products.out.view.batch[0] = products.out.view.batch[1] * params->groups;
    products.residual.view = products.out.view;
    products.bias.view = (struct matrix_view){.row = 1, .batch = {0, (uint32_t)products.m}};
    return products;
}

/* Makes the view's rows the output channels and its columns the input channels. */
static void view_by_channels(const struct window_params *params, struct products *products)
{
    uint32_t taps = params->axes[0].size * params->axes[1].size;
    products->a.view.row = params->transposed ? taps : (uint32_t)products->k;
    products->a.view.column = params->transposed ? (uint32_t)products->m * taps : taps;
}

static struct argument pass_slope(const struct window_params *params)
{
    return pass_real(params->rectify_input ? params->input_slope : 1);
}

/* How kernels/product/conv.cl walks along one axis. Negative numbers wrap. */
struct walk {
    size_t columns, phases, taps, column_step, tap_step, origin, cut;
};

static struct walk walk_along(const struct window_axis *axis, bool transposed, size_t outputs)
{
    if (!transposed)
        return (struct walk){.columns = outputs,
                             .phases = 1,
                             .taps = axis->size,
                             .column_step = axis->stride,
                             .tap_step = axis->dilation,
                             .origin = -(size_t)axis->before};
    size_t cut = axis->before % axis->stride;
    return (struct walk){.columns = divide_up(outputs + cut, axis->stride),
                         .phases = axis->stride,
                         .taps = divide_up(axis->size, axis->stride),
                         .column_step = 1,
                         .tap_step = SIZE_MAX,
                         .origin = axis->before / axis->stride,
                         .cut = cut};
}

void lower_conv(struct lowering *lowering)
{
    const struct node *node = lowering->node;
    const struct window_params *params = &node->params.sliding;
    struct image_sizes in = image_sizes_of(node->in[IN_X]), out = image_sizes_of(node->out[0]);
    struct walk y = walk_along(&params->axes[0], params->transposed, out.height);
    struct walk x = walk_along(&params->axes[1], params->transposed, out.width);
    struct products products = products_of(lowering);
    size_t inputs = in.channels / params->groups;
    struct tiled_kernel kernel = {.name = "conv",
                                  .variant.family = FAMILY_CONV,
                                  .tile = lowering->recipe->conv,
                                  .m = products.m * y.phases * x.phases,
                                  .n = y.columns * x.columns,
                                  .k = inputs * y.taps * x.taps};
    variant_define(&kernel.variant, "TRANSPOSED", params->transposed);
    if (params->transposed)
        view_by_channels(params, &products);
    ADD_ARGUMENTS(&kernel.extra, pass_number(inputs), PASS_VECTOR(y.taps, x.taps),
                  PASS_VECTOR(in.height, in.width, y.tap_step, x.tap_step),
                  PASS_VECTOR(y.column_step, x.column_step, y.origin, x.origin),
                  PASS_VECTOR(x.columns, 0, y.phases, x.phases),
                  PASS_VECTOR(params->axes[0].size, params->axes[1].size, y.phases, x.phases),
                  PASS_VECTOR(out.height, out.width, y.cut, x.cut), pass_slope(params));
    add_tiled(lowering, &kernel, &products);
}

static void add_axes(struct arguments *arguments, const struct node *node)
{
    struct image_sizes in = image_sizes_of(node->in[IN_X]), out = image_sizes_of(node->out[0]);
    for (size_t index = 0; index < 2; index++) {
        const struct window_axis *axis = &node->params.sliding.axes[index];
        ADD_ARGUMENTS(arguments, PASS_VECTOR(axis->size, axis->stride, axis->dilation, axis->before,
                                             axis->after, index ? in.width : in.height,
                                             index ? out.width : out.height, 0));
    }
}

/* The first argument is left for the number of results. */
static void add_direct(struct lowering *lowering, const char *name, size_t terms,
                       struct arguments *arguments)
{
    size_t count = shape_count(&lowering->node->out[0]->shape);
    arguments->items[0] = pass_number(count);
    add_long_launch(lowering, &(struct variant){.family = FAMILY_WINDOWS}, name,
                    (struct grid){DIRECT_GROUP, {divide_up(count, DIRECT_GROUP)}},
                    terms * DIRECT_GROUP * DIRECT_COST, arguments);
}

void lower_conv_direct(struct lowering *lowering)
{
    const struct node *node = lowering->node;
    const struct window_params *params = &node->params.sliding;
    struct products products = products_of(lowering);
    view_by_channels(params, &products);
    struct arguments arguments = {.count = 1};
    add_operands(&arguments, &products);
    ADD_ARGUMENTS(&arguments,
                  PASS_VECTOR(products.m, node->in[IN_X]->shape.sizes[1] / params->groups,
                              params->groups, 0));
    add_axes(&arguments, node);
    ADD_ARGUMENTS(&arguments, pass_number(params->transposed), pass_slope(params));
    add_direct(lowering, "conv_direct", products.k, &arguments);
}

void lower_pool(struct lowering *lowering)
{
    const struct window_params *params = &lowering->node->params.sliding;
    struct arguments arguments = {.count = 1};
    ADD_ARGUMENTS(&arguments, pass_input(lowering, IN_X), pass_result(lowering, 0));
    add_axes(&arguments, lowering->node);
    ADD_ARGUMENTS(&arguments, pass_number(params->pool));
    add_direct(lowering, "pool", (size_t)params->axes[0].size * params->axes[1].size, &arguments);
}
