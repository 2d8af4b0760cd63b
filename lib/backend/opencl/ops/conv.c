/* Convolutions and pooling: kernels/product/conv.cl and kernels/product/windows.cl. */
#include "backend/opencl/ops/products.h"

/* A term costs the direct kernels about as much as this many multiplications in a tile. */
#define DIRECT_COST 32
/* With fewer outputs in a group, nearly all of a tile would be padding. */
#define TILED_OUTPUTS 8
#define MATRIX_OUTPUTS 64

enum fit choose_conv(struct choice *choice)
{
    const struct window_params *params = &choice->node->params.sliding;
    size_t rows = choice->node->out[0]->shape.sizes[1] / params->groups;
    for (size_t index = 0; index < 2 && params->transposed; index++) {
        const struct window_axis *axis = &params->axes[index];
        rows *= axis->dilation == 1 && axis->stride <= axis->size ? axis->stride : 0;
    }
    const struct device_profile *profile = device_profile_of(choice->target->device);
    choice->recipe.conv = rows <= 32 && !params->transposed ? profile->flat_conv : profile->conv;
    return rows >= TILED_OUTPUTS ? FIT_WELL : FIT_NOT;
}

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
    products.a.memory = IN(IN_WEIGHT);
    products.a.view = view_of_rows(products.m, products.k);
    /* The kernels are given B transposed, and want the image itself: a channel in each row. */
    struct matrix_view image = view_of_rows(inputs, in.height * in.width);
    image.batch[0] = image.batch[1] * params->groups;
    products.b = (struct matrices){IN(IN_X), view_transposed(image)};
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

static struct image_axis axis_of(const struct window_axis *axis, size_t inputs, size_t outputs)
{
    return (struct image_axis){axis->size,  axis->stride, axis->dilation, axis->before,
                               axis->after, u32(inputs),  u32(outputs)};
}

static struct axis_walk walk_along(const struct image_axis *axis, bool transposed)
{
    if (!transposed)
        return (struct axis_walk){.columns = axis->outputs,
                                  .phases = 1,
                                  .taps = axis->size,
                                  .column_step = axis->stride,
                                  .tap_step = axis->dilation,
                                  .origin = -axis->before};
    unsigned cut = axis->before % axis->stride;
    return (struct axis_walk){.columns = u32(divide_up(axis->outputs + cut, axis->stride)),
                              .phases = axis->stride,
                              .taps = u32(divide_up(axis->size, axis->stride)),
                              .column_step = 1,
                              .tap_step = -1U,
                              .origin = axis->before / axis->stride,
                              .cut = cut};
}

static struct conv_args conv_args_of(const struct node *node)
{
    const struct window_params *params = &node->params.sliding;
    struct image_sizes in = image_sizes_of(node->in[IN_X]), out = image_sizes_of(node->out[0]);
    struct conv_args args = {.down = axis_of(&params->axes[0], in.height, out.height),
                             .across = axis_of(&params->axes[1], in.width, out.width),
                             .channels = u32(in.channels / size_max(params->groups, 1)),
                             .count = u32(shape_count(&node->out[0]->shape)),
                             .transposed = params->transposed,
                             .pool = params->pool,
                             .slope = params->rectify_input ? params->input_slope : 1};
    args.y = walk_along(&args.down, params->transposed);
    args.x = walk_along(&args.across, params->transposed);
    return args;
}

void lower_conv(struct lowering *lowering)
{
    struct conv_args args = conv_args_of(lowering->node);
    struct products products = products_of(lowering);
    struct tiled_kernel kernel = {.name = "conv",
                                  .build.file = "conv.cl",
                                  .tile = lowering->recipe->conv,
                                  .m = products.m * args.y.phases * args.x.phases,
                                  .n = (size_t)args.y.columns * args.x.columns,
                                  .k = (size_t)args.channels * args.y.taps * args.x.taps,
                                  .conv = &args};
    build_define(&kernel.build, "TRANSPOSED", args.transposed);
    if (args.transposed)
        view_by_channels(&lowering->node->params.sliding, &products);
    add_tiled(lowering, &kernel, &products);
}

/* Its weights are fp32, so it rounds them only if asked to. */
enum fit choose_conv_matrix(struct choice *choice)
{
    const struct window_params *params = &choice->node->params.sliding;
    choice->recipe.matrix_product = matrix_profile_of(choice->recipe.matrix)->fp32;
    bool fills = choice->node->out[0]->shape.sizes[1] / params->groups >= MATRIX_OUTPUTS;
    return choice->target->insists && fills && !params->transposed ? FIT_WELL : FIT_NOT;
}

void lower_conv_matrix(struct lowering *lowering)
{
    struct build build = {.file = "conv_matrix.cl"};
    define_arithmetic(&build, lowering);
    struct batch_kernel kernel = matrix_kernel(lowering->recipe, build);
    struct products products = products_of(lowering);
    struct conv_args args = conv_args_of(lowering->node);
    args.gemm = gemm_args_of(&products);
    cl_mem peaks = add_peaks(lowering, IN_X, 1);
    struct grid grid = {kernel.group,
                        {divide_up(products.n, kernel.tokens),
                         divide_up(products.m, kernel.outputs),
                         products.batches[0] * products.batches[1]}};
    add_long_launch(
        lowering, &kernel.build, "conv_matrix", grid, kernel.tokens * kernel.outputs * products.k,
        ARGUMENTS(args, IN(IN_WEIGHT), IN(IN_X), peaks, IN(IN_BIAS), IN(IN_RESIDUAL), OUT(0)));
}

static void add_direct(struct lowering *lowering, const char *name, size_t terms,
                       struct arguments arguments)
{
    size_t count = shape_count(&lowering->node->out[0]->shape);
    add_long_launch(lowering, &(struct build){.file = "windows.cl"}, name,
                    (struct grid){DIRECT_GROUP, {divide_up(count, DIRECT_GROUP)}},
                    terms * DIRECT_GROUP * DIRECT_COST, arguments);
}

void lower_conv_direct(struct lowering *lowering)
{
    struct products products = products_of(lowering);
    view_by_channels(&lowering->node->params.sliding, &products);
    struct conv_args args = conv_args_of(lowering->node);
    args.gemm = gemm_args_of(&products);
    add_direct(lowering, "conv_direct", products.k,
               ARGUMENTS(args, IN(IN_WEIGHT), IN(IN_X), IN(IN_BIAS), IN(IN_RESIDUAL), OUT(0)));
}

void lower_pool(struct lowering *lowering)
{
    struct conv_args args = conv_args_of(lowering->node);
    add_direct(lowering, "pool", (size_t)args.down.size * args.across.size,
               ARGUMENTS(args, IN(IN_X), OUT(0)));
}
