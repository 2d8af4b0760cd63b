#include "model/plans.h"

struct plan *plans_find(struct plans *plans, const struct batch_shape *shape)
{
    for (struct kept_plan *kept = plans->kept; kept < plans->kept + plans->count; kept++) {
        if (kept->shape.rows == shape->rows && kept->shape.logit_rows == shape->logit_rows &&
            kept->shape.span == shape->span && kept->shape.one_sequence == shape->one_sequence &&
            kept->shape.peak_span == shape->peak_span) {
            kept->last_use = ++plans->uses;
            return kept->plan;
        }
    }
    return NULL;
}

void plans_make_room(struct plans *plans, size_t bytes, size_t budget)
{
    while (plans->count) {
        struct kept_plan *largest = plans->kept, *oldest = plans->kept;
        size_t total = bytes;
        for (struct kept_plan *kept = plans->kept; kept < plans->kept + plans->count; kept++) {
            total += kept->bytes;
            largest = kept->bytes > largest->bytes ? kept : largest;
            oldest = kept->last_use < oldest->last_use ? kept : oldest;
        }
        if (total <= budget && plans->count < MAX_PLANS)
            return;
        struct kept_plan *leaving = total > budget ? largest : oldest;
        plan_free(leaving->plan);
        *leaving = plans->kept[--plans->count];
    }
}

void plans_add(struct plans *plans, struct plan *plan, const struct batch_shape *shape,
               size_t bytes)
{
    plans->kept[plans->count++] = (struct kept_plan){
        .plan = plan, .shape = *shape, .bytes = bytes, .last_use = ++plans->uses};
}

void plans_clear(struct plans *plans)
{
    while (plans->count)
        plan_free(plans->kept[--plans->count].plan);
}
