#include "model/whisper/alignment.h"

#include "text/search/logits.h"

#include <math.h>
#include <stdlib.h>

#define FILTER_WIDTH 7
#define FILTER_REACH (FILTER_WIDTH / 2)

enum move {
    MOVE_BOTH,
    MOVE_ROW,
    MOVE_FRAME,
};

static void softmax(float *row, size_t count, float scale)
{
    float peak = logits_best(row, count).logit, total = 0;
    for (size_t at = 0; at < count; at++)
        total += row[at] = expf((row[at] - peak) * scale);
    for (size_t at = 0; at < count; at++)
        row[at] /= total;
}

/* Each frame's weights get a mean of 0 and a deviation of 1 over the rows. */
static void standardise(const struct alignment *alignment, float *head)
{
    for (float *column = head; column < head + alignment->frames; column++) {
        double sum = 0, squares = 0, rows = (double)alignment->rows;
        for (size_t row = 0; row < alignment->rows; row++) {
            double weight = column[row * alignment->stride];
            sum += weight;
            squares += weight * weight;
        }
        double mean = sum / rows, variance = squares / rows - mean * mean;
        double factor = variance > 0 ? 1 / sqrt(variance) : 0;
        for (size_t row = 0; row < alignment->rows; row++)
            column[row * alignment->stride] =
                (float)((column[row * alignment->stride] - mean) * factor);
    }
}

/* The row is mirrored at its ends. */
static float median_at(const float *row, size_t count, size_t centre)
{
    if (count <= FILTER_REACH)
        return row[centre];
    float values[FILTER_WIDTH];
    for (size_t tap = 0; tap < FILTER_WIDTH; tap++) {
        size_t at =
            centre + tap < FILTER_REACH ? FILTER_REACH - centre - tap : centre + tap - FILTER_REACH;
        values[tap] = row[at < count ? at : 2 * (count - 1) - at];
    }
    /* Bubbling the four largest up has no branches to mispredict. */
#pragma GCC unroll 4
    for (size_t end = FILTER_WIDTH - 1; end >= FILTER_REACH; end--) {
#pragma GCC unroll 6
        for (size_t tap = 0; tap < end; tap++) {
            float a = values[tap], b = values[tap + 1];
            values[tap] = a < b ? a : b;
            values[tap + 1] = a > b ? a : b;
        }
    }
    return values[FILTER_REACH];
}

static void add_costs(const struct alignment *alignment, float *head, float *costs)
{
    for (size_t row = 0; row < alignment->rows; row++)
        softmax(head + row * alignment->stride, alignment->frames, alignment->scale);
    standardise(alignment, head);
    for (size_t row = 0; row < alignment->row_count; row++) {
        const float *weights = head + (alignment->first_row + row) * alignment->stride;
        for (size_t frame = 0; frame < alignment->frames; frame++)
            costs[row * alignment->frames + frame] -= median_at(weights, alignment->frames, frame);
    }
}

/* Turns each cost into that of the cheapest path from the first corner. */
static void find_paths(float *costs, uint8_t *moves, size_t rows, size_t frames)
{
    for (size_t at = 1; at < rows * frames; at++) {
        enum move move = at < frames ? MOVE_FRAME : MOVE_ROW;
        if (at >= frames && at % frames != 0) {
            float both = costs[at - frames - 1], row = costs[at - frames], frame = costs[at - 1];
            move = both < row && both < frame  ? MOVE_BOTH
                   : row < both && row < frame ? MOVE_ROW
                                               : MOVE_FRAME;
        }
        moves[at] = (uint8_t)move;
        costs[at] += costs[at - (move != MOVE_FRAME ? frames : 0) - (move != MOVE_ROW)];
    }
}

bool alignment_solve(const struct alignment *alignment, size_t *starts)
{
    size_t frames = alignment->frames, cells = alignment->row_count * frames;
    float *costs = calloc(cells, sizeof *costs + 1);
    if (!costs)
        return false;
    uint8_t *moves = (uint8_t *)(costs + cells);
    for (size_t head = 0; head < alignment->heads; head++)
        add_costs(alignment, alignment->scores + head * alignment->rows * alignment->stride, costs);
    find_paths(costs, moves, alignment->row_count, frames);
    for (size_t at = cells - 1; at > 0;
         at -= (moves[at] != MOVE_FRAME ? frames : 0) + (moves[at] != MOVE_ROW))
        starts[at / frames] = at % frames;
    starts[0] = 0;
    free(costs);
    return true;
}
