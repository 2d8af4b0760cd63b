#include "model/decode/pictures.h"

#include "model/language/loaded.h"

#include <inttypes.h>
#include <stdlib.h>

clinfer_status pictures_add_token(struct picture_list *list, const struct model *model,
                                  int32_t token, size_t position, clinfer_error *error)
{
    const struct placed_picture *open = pictures_at(list, position);
    if (open && open->picture->token != token)
        return FAIL(error, CLINFER_ERROR_INPUT, "the prompt",
                    "the picture at token %zu lacks some of its %zu tokens", open->start,
                    open->end - open->start);
    if (open || (size_t)token < model->info.vocabulary_size)
        return CLINFER_OK;
    size_t lag = pictures_lag(list, position);
    if (!array_reserve(&list->items, &list->capacity, list->count + 1, sizeof *list->items))
        return FAIL_MEMORY(error, "the prompt");
    clinfer_picture *picture = gallery_find_token(model->gallery, token);
    if (!picture)
        return FAIL(error, CLINFER_ERROR_INPUT, "the prompt",
                    "token %" PRId32 " is not among the model's %zu%s", token,
                    model->info.vocabulary_size,
                    token < 0 && model->vision ? ", or is of a picture that was freed" : "");
    size_t count = picture_tokens(picture);
    if (vision_has_mrope(model->vision))
        lag += count - size_max(picture->grid.width, picture->grid.height);
    list->items[list->count++] = (struct placed_picture){picture, position, position + count, lag};
    return CLINFER_OK;
}

void pictures_drop_features(struct picture_list *list)
{
    free(list->features);
    list->features = NULL;
}

void pictures_truncate(struct picture_list *list, size_t length)
{
    while (list->count && list->items[list->count - 1].start >= length)
        picture_release(list->items[--list->count].picture);
    if (length == 0)
        pictures_drop_features(list);
}

void pictures_free(struct picture_list *list)
{
    pictures_truncate(list, 0);
    free(list->items);
    *list = (struct picture_list){0};
}

bool pictures_copy(const struct picture_list *from, struct picture_list *to, size_t length)
{
    if (!array_reserve(&to->items, &to->capacity, from->count, sizeof *to->items))
        return false;
    pictures_truncate(to, 0);
    for (; to->count < from->count && from->items[to->count].start < length; to->count++) {
        to->items[to->count] = from->items[to->count];
        picture_hold(to->items[to->count].picture);
    }
    return true;
}

/* The last that starts at or before the position. */
static const struct placed_picture *latest(const struct picture_list *list, size_t position)
{
    size_t count = list->count;
    while (count && list->items[count - 1].start > position)
        count--;
    return count ? &list->items[count - 1] : NULL;
}

const struct placed_picture *pictures_at(const struct picture_list *list, size_t position)
{
    const struct placed_picture *placed = latest(list, position);
    return placed && position < placed->end ? placed : NULL;
}

size_t pictures_lag(const struct picture_list *list, size_t position)
{
    const struct placed_picture *placed = latest(list, position);
    return placed ? placed->lag : 0;
}

/* Interleaved M-RoPE: within their sections, pairs take turns at time, row and column. */
static void fill_turns(const struct model *model, size_t first, size_t row, size_t column,
                       float *turns)
{
    const struct rope *rope = &model->config.ropes[ROPE_USUAL];
    const size_t offsets[] = {0, row, column};
    for (size_t pair = 0; pair < rope->pairs; pair++) {
        size_t axis = pair % 3;
        bool moves = axis && pair / 3 < model->vision->rope_sections[axis - 1];
        rope_fill_pair(rope, pair, first + (moves ? offsets[axis] : 0), turns + 2 * pair);
    }
}

void pictures_fill_batch(const struct picture_list *list, const struct model *model,
                         size_t position, size_t rows, struct batch_data *data)
{
    const struct vision *vision = model->vision;
    const struct placed_picture *placed = pictures_at(list, position);
    size_t first = position - placed->start, count = placed->end - placed->start;
    size_t width = vision->text_width, across = placed->picture->grid.width;
    for (size_t level = 0; level <= vision->deepstack_count; level++)
        memcpy(data->embedded + level * DECODER_MAX_BATCH * width,
               list->features + (level * count + first) * width, rows * width * sizeof(float));
    size_t start = placed->start - (placed == list->items ? 0 : placed[-1].lag);
    for (size_t i = 0; vision_has_mrope(vision) && i < rows; i++)
        fill_turns(model, start, (first + i) / across, (first + i) % across,
                   data->turns + i * 2 * model->config.ropes[ROPE_USUAL].pairs);
}
