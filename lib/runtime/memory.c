#include "runtime/memory.h"

#include "base/bytes.h"

#include <stdlib.h>

static void find_lifetimes(struct memory_plan *memory, const struct tasks *tasks)
{
    for (size_t step = 0; step < tasks->count; step++) {
        const struct task *task = &tasks->items[step];
        for (size_t index = 0; index < NODE_TENSORS; index++) {
            struct tensor *tensor = node_storage(&task->node, index);
            if (!tensor_is_transient(tensor))
                continue;
            struct value *value = &memory->values[tensor->id];
            struct copy *copy = &value->on[task->backend];
            if (!value->tensor)
                *value = (struct value){.tensor = tensor, .producer = task->backend};
            if (!copy->exists) {
                *copy = (struct copy){.exists = true, .first_task = step};
                /* It is fetched from its producer just before this task. */
                struct copy *source = &value->on[value->producer];
                source->last_task = size_max(source->last_task, step);
            }
            bool is_read_back = tensor->result && task->backend == value->producer;
            copy->last_task = is_read_back ? tasks->count : step;
        }
    }
}

/* The tightest free slot that is large enough, or else the largest, which then grows. */
static bool is_better(const struct slot *slot, const struct slot *best, size_t size)
{
    if (!best)
        return true;
    return best->size >= size ? slot->size >= size && slot->size < best->size
                              : slot->size > best->size;
}

static bool take_slot(struct memory_plan *memory, struct value *value, size_t backend)
{
    struct copy *copy = &value->on[backend];
    size_t size = tensor_bytes(value->tensor);
    /* Inputs are written before the first task. */
    size_t from = value->tensor->kind == TENSOR_INPUT ? 0 : copy->first_task;
    if (!array_reserve(&memory->slots, &memory->slot_capacity, memory->slot_count + 1,
                       sizeof *memory->slots))
        return false;
    struct slot *best = NULL;
    for (struct slot *slot = memory->slots; slot < memory->slots + memory->slot_count; slot++) {
        if (slot->backend == backend && slot->free_from <= from && is_better(slot, best, size))
            best = slot;
    }
    if (!best) {
        best = &memory->slots[memory->slot_count++];
        *best = (struct slot){.backend = backend};
    }
    best->size = size_max(best->size, size);
    best->free_from = copy->last_task + 1;
    copy->slot = (size_t)(best - memory->slots);
    return true;
}

static bool take_slots(struct memory_plan *memory, const struct tasks *tasks)
{
    for (size_t step = 0; step < tasks->count; step++) {
        const struct task *task = &tasks->items[step];
        for (size_t index = 0; index < NODE_TENSORS; index++) {
            const struct tensor *tensor = node_storage(&task->node, index);
            if (!tensor_is_transient(tensor) || !node_mentions_first(&task->node, index))
                continue;
            struct value *value = &memory->values[tensor->id];
            if (value->on[task->backend].first_task == step &&
                !take_slot(memory, value, task->backend))
                return false;
        }
    }
    return true;
}

clinfer_status memory_plan_create(struct scheduler *scheduler, const struct tasks *tasks,
                                  struct memory_plan *memory, clinfer_error *error)
{
    size_t tensor_count = tasks->parts.tensor_count;
    *memory = (struct memory_plan){.values = calloc(tensor_count + 1, sizeof *memory->values)};
    if (!memory->values)
        return FAIL_MEMORY(error, "plan");
    memory->value_count = tensor_count;
    find_lifetimes(memory, tasks);
    if (!take_slots(memory, tasks))
        return FAIL_MEMORY(error, "plan");
    clinfer_status status = CLINFER_OK;
    for (size_t backend = 0; backend < MAX_BACKENDS && status == CLINFER_OK; backend++)
        status = pool_assign(scheduler, backend, memory, error);
    return status;
}

void memory_plan_free(struct memory_plan *memory)
{
    free(memory->slots);
    free(memory->values);
    *memory = (struct memory_plan){0};
}

struct buffer *memory_buffer(const struct memory_plan *memory, const struct tensor *tensor,
                             size_t backend)
{
    if (!tensor_is_transient(tensor))
        return tensor ? tensor->resident[backend] : NULL;
    return memory->slots[memory->values[tensor->id].on[backend].slot].buffer;
}
