#include "model/decode/plans.h"

static struct plan *find(struct plans *plans, const struct batch_shape *shape)
{
    for (struct kept_plan *kept = plans->kept; kept < plans->kept + plans->count; kept++) {
        if (kept->shape.rows == shape->rows && kept->shape.logit_rows == shape->logit_rows &&
            kept->shape.span == shape->span && kept->shape.one_sequence == shape->one_sequence &&
            kept->shape.long_rope == shape->long_rope &&
            kept->shape.peak_span == shape->peak_span) {
            kept->last_use = ++plans->uses;
            return kept->plan;
        }
    }
    return NULL;
}

static void make_room(struct plans *plans, size_t cost)
{
    while (plans->count) {
        struct kept_plan *largest = plans->kept, *oldest = plans->kept;
        size_t total = cost;
        for (struct kept_plan *kept = plans->kept; kept < plans->kept + plans->count; kept++) {
            total += kept->cost;
            largest = kept->cost > largest->cost ? kept : largest;
            oldest = kept->last_use < oldest->last_use ? kept : oldest;
        }
        if (total <= plans->budget && plans->count < MAX_PLANS)
            return;
        struct kept_plan *leaving = total > plans->budget ? largest : oldest;
        plan_free(leaving->plan);
        *leaving = plans->kept[--plans->count];
    }
}

clinfer_status plans_run(struct plans *plans, const struct batch_shape *shape, size_t cost,
                         clinfer_error *error)
{
    struct plan *plan = find(plans, shape);
    if (!plan) {
        make_room(plans, cost);
        struct graph graph = {0};
        plans->build(plans->user, shape, &graph);
        clinfer_status status = plan_create(plans->scheduler, &graph, &plan, error);
        if (status != CLINFER_OK)
            return status;
        plans->kept[plans->count++] = (struct kept_plan){
            .plan = plan, .shape = *shape, .cost = cost, .last_use = ++plans->uses};
    }
    return plan_run(plan, error);
}

void plans_clear(struct plans *plans)
{
    while (plans->count)
        plan_free(plans->kept[--plans->count].plan);
}
