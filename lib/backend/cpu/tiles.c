/* One tile of OP_MATMUL, by each of its methods. */
#include "backend/cpu/matmul.h"

/* While a few inputs pass over them, this many rows stay in the first-level cache. */
#define CACHED_ROWS 4

static void multiply_rows(const struct tile *tile, const struct input_group *x, size_t stride)
{
    size_t step = tile->out.rows == 1 ? TILE_ROWS : CACHED_ROWS;
    for (size_t first = 0; first < tile->weights.rows; first += step) {
        struct matrix rows = matrix_part(&tile->weights, first, step, 0, SIZE_MAX);
        for (size_t i = 0; i < tile->out.rows; i++)
            tile->kernels->dot_quantised(&rows, x + i, stride,
                                         tile->out.data + i * tile->out.stride + first);
    }
}

/* Panels read short pieces of many rows, which the processor cannot foresee. So each one fetches,
 * in the order of memory, its share of the rows that the next pass will need. */
static void prefetch_next_pass(const struct matrix *pass, size_t panel, size_t column)
{
    size_t offset = type_bytes(pass->type, column);
    size_t bytes = PANEL_ROWS * type_bytes(pass->type, pass->width);
    size_t share = (pass->rows + panel * PANEL_ROWS) * pass->stride + offset * (PANEL_ROWS - 1);
    for (size_t line = 0; line < bytes; line += CACHE_LINE)
        prefetch(pass->data, share + line);
}

/* Unpacks a few panels, which stay in the first-level cache while all inputs stream by. */
static void multiply_panels(const struct tile *tile, size_t first, size_t rows, size_t column,
                            const struct input_group *x)
{
    struct matrix pass = matrix_part(&tile->weights, first, rows, column, GROUP_VALUES);
    struct panel *panels = tile->scratch->panels;
    size_t count = divide_up(pass.rows, PANEL_ROWS);
    for (size_t p = 0; p < count; p++) {
        struct matrix part = matrix_part(&pass, p * PANEL_ROWS, PANEL_ROWS, 0, GROUP_VALUES);
        prefetch_next_pass(&pass, p, column);
        tile->kernels->pack_panel(&part, &panels[p]);
    }
    struct panel_product product = {panels, count, pass.width, pass.type, x, tile->out};
    product.out.data += first;
    tile->kernels->multiply_panels(&product);
}

static void clear_sums(const struct tile *tile)
{
    size_t rows = round_up(tile->out.rows, PANEL_INPUTS);
    memset(tile->out.data, 0, rows * tile->out.stride * sizeof(float));
}

void tile_multiply_integers(const struct tile *tile, const struct input_group *x, size_t stride)
{
    if (tile->out.rows < tile->kernels->panel_threshold) {
        multiply_rows(tile, x, stride);
        return;
    }
    clear_sums(tile);
    size_t rows = tile->out.rows > FEW_INPUTS ? PANELS_PER_PASS * PANEL_ROWS : PANEL_ROWS;
    for (size_t first = 0; first < tile->weights.rows; first += rows)
        for (size_t column = 0; column < tile->weights.width; column += GROUP_VALUES)
            multiply_panels(tile, first, rows, column, x + column / GROUP_VALUES * stride);
}

static struct floats decode_slab(const struct tile *tile, const struct matrix *part)
{
    struct floats slab = {tile->scratch->slab, part->rows, part->width};
    for (size_t row = 0; row < part->rows; row++)
        tile->kernels->decode(part->type, part->data + row * part->stride, part->width,
                              slab.data + row * slab.stride);
    return slab;
}

/* Adds the product of a few rows that the float kernel cannot read as they are. */
static void add_decoded(const struct tile *tile, size_t first, size_t column, struct floats x)
{
    struct matrix part = matrix_part(&tile->weights, first, CACHED_ROWS, column, SLAB_WIDTH);
    struct floats slab = decode_slab(tile, &part);
    struct floats sums = {slab.data + CACHED_ROWS * SLAB_WIDTH, x.rows, CACHED_ROWS};
    struct matrix decoded = {TYPE_F32, (const uint8_t *)slab.data, part.rows, part.width,
                             slab.stride * sizeof(float)};
    x.data += column;
    tile->kernels->dot_floats(&decoded, x, sums);
    for (size_t i = 0; i < x.rows; i++)
        for (size_t row = 0; row < part.rows; row++)
            tile->out.data[i * tile->out.stride + first + row] += sums.data[i * sums.stride + row];
}

void tile_multiply_floats(const struct tile *tile, struct floats x)
{
    enum type type = tile->weights.type;
    if (type == TYPE_F32 || type == TYPE_F16 || type == TYPE_BF16) {
        tile->kernels->dot_floats(&tile->weights, x, tile->out);
        return;
    }
    clear_sums(tile);
    for (size_t first = 0; first < tile->weights.rows; first += CACHED_ROWS)
        for (size_t column = 0; column < tile->weights.width; column += SLAB_WIDTH)
            add_decoded(tile, first, column, x);
}

void tile_multiply_blas(const struct tile *tile, struct floats x)
{
    for (size_t column = 0; column < tile->weights.width; column += SLAB_WIDTH) {
        struct matrix part = matrix_part(&tile->weights, 0, TILE_ROWS, column, SLAB_WIDTH);
        blas_multiply(decode_slab(tile, &part), (struct floats){x.data + column, x.rows, x.stride},
                      part.width, column > 0, tile->out);
    }
}
