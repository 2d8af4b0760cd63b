#include "backend/opencl/tune/workload.h"

#include "backend/opencl/ops/tile.h"
#include "backend/opencl/tune/device_profile.h"

#define BATCH_ROWS 512
#define CPU_BATCH_ROWS 128
#define CPU_WIDTH 512
/* The largest block of any type. */
#define WIDTH_STEP 256
/* One product of the gemm search has this many times the rows of a batch. */
#define TALL 4

const struct layer_sizes usual_layer = {TYPE_Q4_0, 4096, 11008, 1, 32, 128, 0};

static bool is_too_large(const struct layer_sizes *layer, size_t rows, const struct device *device,
                         size_t memory)
{
    size_t values = layer->width * layer->feed_width;
    if (device_profile_of(device)->is_processor && layer->width > CPU_WIDTH)
        return true;
    return values * rows > launch_work(device) ||
           type_bytes(layer->type, values) > size_min(memory / 16, device->max_allocation / 2);
}

static size_t halved(size_t width)
{
    return size_min(width, round_up(width / 2, WIDTH_STEP));
}

static struct layer_sizes fitted(struct layer_sizes layer, size_t rows, const struct device *device,
                                 size_t memory)
{
    size_t block = type_traits(layer.type)->block_values;
    layer.width = round_up(layer.width, block);
    layer.feed_width = round_up(layer.feed_width, block);
    while (size_max(layer.width, layer.feed_width) > WIDTH_STEP &&
           is_too_large(&layer, rows, device, memory)) {
        layer.width = halved(layer.width);
        layer.feed_width = halved(layer.feed_width);
        layer.key_heads = divide_up(layer.key_heads, 2);
    }
    return layer;
}

static struct product product_of(enum op op, const struct layer_sizes *layer, size_t rows,
                                 size_t outputs, size_t width)
{
    width = round_up(width, type_traits(layer->type)->block_values);
    return (struct product){
        .form = {.op = op,
                 .params = {.epsilon = 1e-5F},
                 .in = {[IN_X] = TYPE_F32, [IN_WEIGHT] = layer->type}},
        .extent = {.rows = (uint32_t)rows, .width = (uint32_t)width, .outputs = (uint32_t)outputs}};
}

static struct product gate_and_up(const struct layer_sizes *layer, size_t rows)
{
    struct product product = product_of(OP_MATMUL, layer, rows, layer->feed_width, layer->width);
    product.form.params.gated = true;
    product.form.params.activation = ACTIVATION_SILU;
    product.form.in[IN_NORM_WEIGHT] = TYPE_F32;
    product.form.in[IN_WEIGHT + 1] = layer->type;
    return product;
}

static struct product onto_residual(const struct layer_sizes *layer, size_t rows, size_t width)
{
    struct product product = product_of(OP_MATMUL, layer, rows, layer->width, width);
    product.form.in[IN_RESIDUAL] = TYPE_F32;
    return product;
}

static struct product queries_keys_values(const struct layer_sizes *layer, size_t rows)
{
    struct product product = product_of(OP_QKV, layer, rows, 0, layer->width);
    struct form *form = &product.form;
    form->in[IN_NORM_WEIGHT] = form->in[IN_ROPE] = form->out[0] = TYPE_F32;
    form->in[IN_WEIGHT + 1] = form->in[IN_WEIGHT + 2] = layer->type;
    form->in[IN_BATCH] = TYPE_I32;
    form->out[1] = form->out[2] = TYPE_F16;
    form->heads_per_key = (uint32_t)layer->heads_per_key;
    form->rotated = form->params.head_size = (uint32_t)round_up(layer->head_size, 2);
    product.extent.key_heads = (uint32_t)layer->key_heads;
    return product;
}

/* Square fp32 matrices, in each layout that has its own way into local memory. */
static struct layer_products dense_products(size_t width, size_t rows, const struct device *device,
                                            size_t memory)
{
    struct layer_sizes square = {.type = TYPE_F32, .width = width, .feed_width = width};
    square = fitted(square, rows, device, memory);
    width = square.width;
    return (struct layer_products){
        {{gemm_form(TALL * rows, width, width, 0), {.rows = TALL * (uint32_t)rows}},
         {.form = gemm_form(rows, width, width, 0)},
         {.form = gemm_form(rows, width, width, TRANSPOSE_B)},
         {.form = gemm_form(rows, width, width, TRANSPOSE_A)}},
        .repeats = {1, 1, 2, 1},
        .telling = LAYER_PRODUCTS,
        .layer = square};
}

struct layer_products layer_products_for(enum tuned kind, const struct layer_sizes *layer,
                                         const struct device *device, size_t memory)
{
    bool batch = kind == TUNED_BATCH || kind == TUNED_CLBLAST;
    size_t batch_rows = device_profile_of(device)->is_processor ? CPU_BATCH_ROWS
                        : layer->batch_rows                     ? layer->batch_rows
                                                                : BATCH_ROWS;
    if (kind == TUNED_GEMM)
        return dense_products(layer->width, batch_rows, device, memory);
    size_t rows = batch ? batch_rows : kind == TUNED_ONE_ROW ? 1 : 8;
    struct layer_sizes fit = fitted(*layer, rows, device, memory);
    size_t key_width = fit.key_heads * fit.head_size, query_width = key_width * fit.heads_per_key;
    if (batch)
        return (struct layer_products){
            {product_of(OP_MATMUL, &fit, rows, fit.feed_width, fit.width),
             product_of(OP_MATMUL, &fit, rows, fit.width, fit.feed_width),
             product_of(OP_MATMUL, &fit, rows, query_width, fit.width),
             product_of(OP_MATMUL, &fit, rows, key_width, fit.width)},
            .repeats = {2, 1, 2, 2},
            .telling = LAYER_PRODUCTS,
            .layer = fit};
    return (struct layer_products){
        {gate_and_up(&fit, rows), onto_residual(&fit, rows, fit.feed_width),
         onto_residual(&fit, rows, query_width), queries_keys_values(&fit, rows)},
        .repeats = {1, 1, 1, 1},
        .telling = LAYER_PRODUCTS - 1,
        .layer = fit};
}
