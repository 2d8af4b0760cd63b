#include "model/decode/batch.h"

#include "graph/graph.h"
#include "model/layers/stack.h"

static struct paged_batch enter_kind(const struct batch_shape *shape, const struct batch_row *rows,
                                     const int32_t *pages, size_t page_size, struct graph *graph)
{
    struct paged_batch paged = {
        .batch = graph_input(graph, TYPE_I32, SHAPE(shape->rows, BATCH_COLUMNS), rows)};
    const size_t counts[] = {shape->chunk_rows, shape->rows - shape->chunk_rows};
    struct paged_rows *part = paged.parts;
    for (size_t index = 0; index < 2; rows += counts[index++]) {
        size_t count = counts[index], width = divide_up(shape->spans[index], page_size);
        if (count == 0)
            continue;
        *part++ = (struct paged_rows){
            .batch = count == shape->rows
                         ? paged.batch
                         : graph_input(graph, TYPE_I32, SHAPE(count, BATCH_COLUMNS), rows),
            .pages = graph_input(graph, TYPE_I32, SHAPE(index ? count : 1, width), pages),
            .span = (uint32_t)shape->spans[index],
            .one_sequence = index == 0,
        };
        pages += width;
    }
    return paged;
}

void batch_enter(const struct batch_shape *shape, const struct batch_data *data, size_t page_size,
                 struct pass *pass)
{
    for (size_t kind = 0; kind < PAGED_KINDS; kind++)
        if (data->pages[kind])
            pass->paged[kind] =
                enter_kind(shape, data->rows[kind], data->pages[kind], page_size, pass->graph);
    pass->batch = pass->paged[CACHE_FULL].batch;
    pass->output_rows = shape->logit_rows;
    if (data->snapshots)
        pass->snapshots =
            graph_input(pass->graph, TYPE_I32, SHAPE(shape->rows, 2), data->snapshots);
}
