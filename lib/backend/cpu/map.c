/* OP_MAP. The program is interpreted once for each block of values, which stays in the first-level
 * cache, so choosing the next function costs nothing beside running it. */
#include "backend/cpu/ops.h"

#include "tensor/plain.h"

#define BLOCK 512
#define TASK_BLOCKS 16
/* A transpose reads this many neighbours together: a cache line. */
#define TILE 16

struct map_job {
    const struct call *call;
    struct walk walk;
    struct map_code code;
    size_t inputs, count;
    bool dense[ARRAY_INPUTS];
    size_t dense_axis; /* in a transpose: the one along which the input's values are neighbours */
    float constants[MAX_INSTRUCTIONS][MAP_STEP];
};

static void fill(float *out, float value, size_t count)
{
    size_t i = 0;
    for (; i + 4 <= count; i += 4)
        *(quad *)(out + i) = (quad){value, value, value, value};
    for (; i < count; i++)
        out[i] = value;
}

static void read_run(enum type type, const void *data, ptrdiff_t place, ptrdiff_t step,
                     size_t count, float *out)
{
    if (step == 0) {
        fill(out, plain_load(type, data, (size_t)place), count);
    } else if (type == TYPE_F32 && step == 1) {
        memcpy(out, (const float *)data + place, count * sizeof *out);
    } else if (type == TYPE_F32) {
        for (size_t i = 0; i < count; i++, place += step)
            out[i] = ((const float *)data)[place];
    } else if (type == TYPE_BOOL) {
        for (size_t i = 0; i < count; i++, place += step)
            out[i] = (float)(((const uint8_t *)data)[place] != 0);
    } else {
        for (size_t i = 0; i < count; i++, place += step)
            out[i] = plain_load(type, data, (size_t)place);
    }
}

/* Positions `first` and on of an input, as floats. */
static void gather(const struct map_job *job, size_t port, size_t first, size_t count, float *out)
{
    const struct shape *shape = &job->walk.shape;
    const struct view *view = &job->walk.views[port];
    size_t last = shape->rank - 1, position[MAX_RANK] = {0};
    for (size_t axis = shape->rank, rest = first; axis-- > 0; rest /= shape->sizes[axis])
        position[axis] = rest % shape->sizes[axis];
    for (size_t done = 0, run; done < count; done += run) {
        ptrdiff_t place = view->offset;
        for (size_t axis = 0; axis <= last; axis++)
            place += (ptrdiff_t)position[axis] * view->strides[axis];
        run = size_min(count - done, shape->sizes[last] - position[last]);
        read_run(job->call->node->in[port]->type, job->call->operands.in[port], place,
                 view->strides[last], run, out + done);
        position[last] = 0;
        for (size_t axis = last; axis-- > 0 && ++position[axis] == shape->sizes[axis];)
            position[axis] = 0;
    }
}

/* The input's block where it lies if it can be read there, or else in `spare`. */
static struct map_operand fetch(const struct map_job *job, size_t port, size_t first, size_t count,
                                float *spare)
{
    const struct view *view = &job->walk.views[port];
    const struct shape *shape = &job->walk.shape;
    const float *data = job->call->operands.in[port];
    bool in_place = job->call->node->in[port]->type == TYPE_F32 && count % MAP_STEP == 0;
    if (in_place && job->dense[port])
        return (struct map_operand){data + view->offset + first, SIZE_MAX};
    ptrdiff_t step = view->strides[shape->rank - 1];
    bool in_one_row = first % shape_width(shape) + count <= shape_width(shape);
    if (in_one_row && in_place && step == 1)
        return (struct map_operand){data + view_place(view, shape, first), SIZE_MAX};
    bool repeats = in_one_row && step == 0;
    size_t needed = repeats ? size_min(count, MAP_STEP) : count;
    gather(job, port, first, needed, spare);
    fill(spare + needed, 1, round_up(needed, MAP_STEP) - needed);
    return (struct map_operand){spare, repeats ? 0 : SIZE_MAX};
}

static void evaluate(const struct map_job *job, enum function function,
                     const struct map_operand operands[static 3], size_t count, float *out)
{
    if (job->call->cpu->kernels.map(function, operands, count, out))
        return;
    for (size_t i = 0; i < count; i++)
        out[i] = (float)function_value(function, operands[0].values[i & operands[0].mask],
                                       operands[1].values[i & operands[1].mask], 0);
}

static void run_block(const struct map_job *job, size_t first, size_t count)
{
    /* Inputs have their own memory, so that no result overwrites a value that stands for all. */
    alignas(64) float memory[MAP_REGISTERS + ARRAY_INPUTS][BLOCK];
    const struct map_program *program = &job->code.program;
    struct map_operand registers[OPERAND_CONSTANT + 1];
    for (size_t port = 0; port < job->inputs; port++)
        registers[port] = fetch(job, port, first, count, memory[MAP_REGISTERS + port]);
    enum type type = job->call->node->out[0]->type;
    void *result = job->call->operands.out[0];
    bool in_place = type == TYPE_F32 && count % MAP_STEP == 0;
    float *out = memory[0];
    for (size_t index = 0; index < program->count; index++) {
        const struct instruction *instruction = &program->instructions[index];
        const uint8_t *from = instruction->operands, target = job->code.targets[index];
        registers[OPERAND_CONSTANT] = (struct map_operand){job->constants[index], 0};
        out = in_place && index + 1 == program->count ? (float *)result + first : memory[target];
        evaluate(job, instruction->function,
                 (struct map_operand[]){registers[from[0]], registers[from[1]], registers[from[2]]},
                 round_up(count, MAP_STEP), out);
        registers[target] = (struct map_operand){out, SIZE_MAX};
    }
    for (size_t i = 0; type == TYPE_BOOL && i < count; i++)
        ((uint8_t *)result)[first + i] = out[i] != 0;
    for (size_t i = 0; type != TYPE_BOOL && !in_place && i < count; i++)
        plain_store(type, result, first + i, out[i]);
}

static void map_task(void *context, size_t index, size_t thread)
{
    (void)thread;
    const struct map_job *job = context;
    size_t first = index * TASK_BLOCKS * BLOCK;
    size_t end = size_min(job->count, first + (size_t)TASK_BLOCKS * BLOCK);
    if (job->code.program.count == 0)
        gather(job, 0, first, end - first, (float *)job->call->operands.out[0] + first);
    for (; job->code.program.count > 0 && first < end; first += BLOCK)
        run_block(job, first, size_min(BLOCK, end - first));
}

/* A task has one tile's rows, for all positions of the axes within. */
static void transpose_task(void *context, size_t index, size_t thread)
{
    (void)thread;
    const struct map_job *job = context;
    const struct shape *shape = &job->walk.shape;
    const struct view *view = &job->walk.views[0];
    struct along along = along_axis(shape, job->dense_axis);
    size_t tiles = divide_up(along.length, TILE), row = index % tiles * TILE;
    size_t first = (index / tiles * along.length + row) * along.inner, width = shape_width(shape);
    for (size_t at = first; at < first + along.inner; at += width)
        transpose_floats((const float *)job->call->operands.in[0] + view_place(view, shape, at),
                         (size_t)view->strides[shape->rank - 1], width,
                         size_min(TILE, along.length - row),
                         (float *)job->call->operands.out[0] + at, along.inner);
}

static bool run_as_transpose(struct map_job *job)
{
    const struct shape *shape = &job->walk.shape;
    const ptrdiff_t *strides = job->walk.views[0].strides;
    size_t axis = 0, last = shape->rank - 1;
    while (axis < last && strides[axis] != 1)
        axis++;
    struct along along = along_axis(shape, axis);
    if (axis == last || strides[last] <= 0 || along.length < 4 || along.inner < TILE)
        return false;
    job->dense_axis = axis;
    size_t tasks = along.outer * divide_up(along.length, TILE);
    if (job->count > (size_t)TASK_BLOCKS * BLOCK)
        threads_run(job->call->cpu->threads, tasks, transpose_task, job);
    else
        while (tasks-- > 0)
            transpose_task(job, tasks, 0);
    return true;
}

bool cpu_map(struct call *call)
{
    const struct map_params *map = &call->node->params.map;
    const struct tensor *out = call->node->out[0];
    if (map->program.count == 0 ? out->type != TYPE_F32 : map_kind(call->node) == MAP_INTEGERS) {
        op_traits(OP_MAP)->reference(call->node, &call->operands);
        return true;
    }
    struct map_job job = {
        .call = call, .inputs = node_input_count(call->node), .count = shape_count(&out->shape)};
    job.walk = walk_merged(&map->walk, job.inputs);
    if (map->program.count == 0 && run_as_transpose(&job))
        return true;
    map_assign_registers(&map->program, &job.code);
    for (size_t port = 0; port < job.inputs; port++)
        job.dense[port] = view_is_dense(&job.walk.views[port], &job.walk.shape);
    for (size_t index = 0; index < map->program.count; index++)
        fill(job.constants[index], map->program.instructions[index].constant, MAP_STEP);
    threads_run(call->cpu->threads, divide_up(job.count, (size_t)TASK_BLOCKS * BLOCK), map_task,
                &job);
    return true;
}
