/* OP_RANDOM. */
#include "backend/cpu/ops.h"

#define RANDOM_TASK_VALUES 1024

static void random_task(void *context, size_t index, size_t thread)
{
    (void)thread;
    const struct call *call = context;
    size_t end =
        size_min(shape_count(&call->node->out[0]->shape), (index + 1) * RANDOM_TASK_VALUES);
    for (size_t at = index * RANDOM_TASK_VALUES; at < end; at++)
        ((float *)call->operands.out[0])[at] =
            random_value(&call->node->params.random, call->operands.in[0], (uint32_t)at);
}

bool cpu_random(struct call *call)
{
    size_t count = shape_count(&call->node->out[0]->shape);
    threads_run(call->cpu->threads, divide_up(count, RANDOM_TASK_VALUES), random_task, call);
    return true;
}
