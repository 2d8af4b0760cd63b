/* Resolves names to numbered values, and lays the branches of each If out in one list. */
#include "base/latch.h"
#include "base/text.h"
#include "model/onnx/operators.h"
#include "model/onnx/plain.h"

#include <jansson.h>

struct scope {
    json_t *numbers; /* by name */
    const struct scope *outer;
};

/* The first failure is latched. */
struct linker {
    struct onnx_model *model;
    struct gaps gaps;
    clinfer_error error;
};

static bool is_sound(const struct linker *linker)
{
    return !latched(&linker->error);
}

static bool has_memory(struct linker *linker, bool allocated)
{
    if (!allocated)
        LATCH_MEMORY(&linker->error, linker->model->file.path);
    return is_sound(linker);
}

static void refuse_name(struct linker *linker, const char *name, const char *problem)
{
    LATCH(&linker->error, CLINFER_ERROR_INPUT, linker->model->file.path,
          "the model is not valid: '%.200s' %s", name, problem);
}

static void *allocate(struct linker *linker, size_t count, size_t size)
{
    void *memory = arena_allocate(&linker->model->arena, count, size);
    return has_memory(linker, memory != NULL) ? memory : NULL;
}

size_t model_add_value(struct onnx_model *model, clinfer_element element)
{
    if (!array_reserve(&model->values, &model->value_capacity, model->value_count + 1,
                       sizeof *model->values))
        return ABSENT;
    model->values[model->value_count] =
        (struct onnx_value){.element = element, .origin = ORIGIN_DATA};
    return model->value_count++;
}

static size_t define(struct linker *linker, const struct scope *scope, const char *name,
                     clinfer_element element)
{
    if (json_object_get(scope->numbers, name))
        refuse_name(linker, name, "is defined twice");
    size_t number = model_add_value(linker->model, element);
    has_memory(linker, number != ABSENT &&
                           json_object_set_new_nocheck(scope->numbers, name,
                                                       json_integer((json_int_t)number)) == 0);
    return number;
}

static size_t look_up(struct linker *linker, const struct scope *scope, const char *name)
{
    for (; scope; scope = scope->outer) {
        const json_t *number = json_object_get(scope->numbers, name);
        if (number)
            return (size_t)json_integer_value(number);
    }
    /* What cannot be run may well be what defines it. */
    if (!*linker->gaps.text)
        refuse_name(linker, name, "is used before anything defines it");
    return ABSENT;
}

static void define_constant(struct linker *linker, const struct scope *scope, const char *name,
                            const struct array *array)
{
    gaps_check_element(&linker->gaps, array->element);
    size_t number = define(linker, scope, name, array->element);
    if (!is_sound(linker) || !array->data)
        return;
    struct onnx_value *value = &linker->model->values[number];
    value->origin = ORIGIN_CONSTANT;
    has_memory(linker, value_take_array(value, array, &linker->model->arena));
    linker->model->info.weight_bytes += value_bytes(value);
}

static void link_constant(struct linker *linker, const struct scope *scope,
                          const struct onnx_node *node)
{
    if (node->attribute_count != 1 || node->output_count != 1) {
        refuse_name(linker, node->name, "is a Constant without exactly one value");
        return;
    }
    const struct onnx_attribute *given = node->attributes;
    bool whole = text_starts(given->name, "value_int");
    struct array array = {.shape = SHAPE(whole ? given->integer_count : given->real_count),
                          .data = whole ? (const void *)given->integers : given->reals,
                          .element = whole ? CLINFER_INT64 : CLINFER_FLOAT32};
    if (array.shape.sizes[0] == 1 && !strchr(given->name, 's'))
        array.shape = (struct shape){0};
    define_constant(linker, scope, node->outputs[0], given->tensor ? given->tensor : &array);
}

static size_t append(struct linker *linker, struct operation operation)
{
    struct onnx_model *model = linker->model;
    if (!has_memory(linker, array_reserve(&model->operations, &model->operation_capacity,
                                          model->operation_count + 1, sizeof operation)))
        return ABSENT;
    model->operations[model->operation_count] = operation;
    return model->operation_count++;
}

static void link_nodes(struct linker *linker, const struct scope *scope,
                       const struct onnx_graph *graph);

static void define_initializers(struct linker *linker, const struct scope *scope,
                                const struct onnx_graph *graph)
{
    if (graph->has_sparse_initializers)
        gaps_add(&linker->gaps, "sparse initializers");
    for (size_t index = 0; index < graph->initializer_count && is_sound(linker); index++)
        define_constant(linker, scope, graph->initializers[index].name,
                        &graph->initializers[index].array);
}

static void end_branch(struct linker *linker, const struct onnx_node *node, size_t from, size_t *to)
{
    size_t *input = allocate(linker, 1, sizeof *input);
    if (!input || from == ABSENT || *to == ABSENT)
        return;
    struct onnx_value *values = linker->model->values;
    if (values[*to].element && values[*to].element != values[from].element && !*linker->gaps.text)
        refuse_name(linker, node->name, "is an If whose branches give different types");
    values[*to].element = values[from].element;
    *input = from;
    append(linker, (struct operation){.op = onnx_op_named("Identity"),
                                      .node = node,
                                      .inputs = input,
                                      .outputs = to,
                                      .input_count = 1,
                                      .output_count = 1,
                                      .ends_branch = true});
}

/* Without `results`, it only looks for what else is lacking. */
static void link_subgraph(struct linker *linker, const struct scope *outer,
                          const struct onnx_node *node, const struct onnx_graph *graph,
                          size_t *results)
{
    struct scope scope = {json_object(), outer};
    if (has_memory(linker, scope.numbers != NULL)) {
        define_initializers(linker, &scope, graph);
        link_nodes(linker, &scope, graph);
    }
    for (size_t index = 0; results && index < graph->output_count && is_sound(linker); index++)
        end_branch(linker, node, look_up(linker, &scope, graph->outputs[index].declared.name),
                   &results[index]);
    json_decref(scope.numbers);
}

static void link_branches(struct linker *linker, const struct scope *scope,
                          const struct operation *condition)
{
    static const char *const names[] = {"then_branch", "else_branch"};
    const struct onnx_node *node = condition->node;
    struct operation leap = *condition;
    leap.output_count = 0;
    size_t from = append(linker, leap);
    for (size_t index = 0; index < 2 && is_sound(linker); index++) {
        const struct onnx_attribute *branch = node_attribute(node, names[index]);
        if (!branch || !branch->graph || branch->graph->output_count != node->output_count) {
            refuse_name(linker, node->name, "is an If without two branches that give its outputs");
            return;
        }
        link_subgraph(linker, scope, node, branch->graph, condition->outputs);
        size_t next = index == 0 ? append(linker, (struct operation){.node = node}) : 0;
        if (is_sound(linker))
            linker->model->operations[from].jump = linker->model->operation_count;
        from = next;
    }
}

static void link_unknown(struct linker *linker, const struct scope *scope,
                         const struct onnx_node *node, bool standard)
{
    gaps_add(&linker->gaps, "%s%s%s", standard ? "" : node->domain, standard ? "" : ".",
             node->type);
    for (size_t index = 0; index < node->attribute_count && is_sound(linker); index++) {
        if (node->attributes[index].graph)
            link_subgraph(linker, scope, node, node->attributes[index].graph, NULL);
    }
}

static void link_inputs(struct linker *linker, const struct scope *scope,
                        struct operation *operation)
{
    const struct onnx_node *node = operation->node;
    const struct onnx_op *op = operation->op;
    size_t required =
        op->max_inputs == ANY_NUMBER ? size_max(node->input_count, 1) : op->min_inputs;
    for (size_t index = 0; index < size_max(node->input_count, required); index++) {
        bool named = index < node->input_count && *node->inputs[index];
        if (index < node->input_count)
            operation->inputs[index] = named ? look_up(linker, scope, node->inputs[index]) : ABSENT;
        if (named)
            operation->input_count = index + 1;
        else if (index < required && linker->model->file.opset >= op->since)
            refuse_name(linker, *node->name ? node->name : node->type, "lacks an input");
    }
}

static void link_node(struct linker *linker, const struct scope *scope,
                      const struct onnx_node *node)
{
    bool standard = !*node->domain || strcmp(node->domain, "ai.onnx") == 0;
    struct operation operation = {
        .op = standard ? onnx_op_named(node->type) : NULL,
        .node = node,
        .inputs = allocate(linker, node->input_count, sizeof(size_t)),
        .outputs = allocate(linker, node->output_count, sizeof(size_t)),
        .output_count = node->output_count,
    };
    if (!operation.inputs || !operation.outputs)
        return;
    if (!operation.op) {
        link_unknown(linker, scope, node, standard);
        return;
    }
    link_inputs(linker, scope, &operation);
    gaps_check_operation(&linker->gaps, linker->model, &operation);
    if (strcmp(node->type, "Constant") == 0) {
        link_constant(linker, scope, node);
        return;
    }
    bool branches = strcmp(node->type, "If") == 0;
    for (size_t index = 0; index < node->output_count && is_sound(linker); index++) {
        clinfer_element element = branches ? 0 : operation_yields(linker->model, &operation, index);
        operation.outputs[index] =
            *node->outputs[index] ? define(linker, scope, node->outputs[index], element) : ABSENT;
    }
    if (node->output_count == 0)
        refuse_name(linker, *node->name ? node->name : node->type, "has no output");
    if (branches)
        link_branches(linker, scope, &operation);
    else
        append(linker, operation);
}

static void link_nodes(struct linker *linker, const struct scope *scope,
                       const struct onnx_graph *graph)
{
    for (size_t index = 0; index < graph->node_count && is_sound(linker); index++)
        link_node(linker, scope, &graph->nodes[index]);
    linker->model->info.node_count += graph->node_count;
}

static void check_port(struct linker *linker, const struct onnx_port *port, clinfer_element element)
{
    if (port->unsupported)
        gaps_add(&linker->gaps, "%s as an input or output", port->unsupported);
    else if (element || !*linker->gaps.text)
        gaps_check_element(&linker->gaps, element);
}

static void link_main_graph(struct linker *linker, const struct scope *scope)
{
    struct onnx_model *model = linker->model;
    const struct onnx_graph *graph = &model->file.graph;
    clinfer_array *inputs = allocate(linker, graph->input_count, sizeof *inputs);
    clinfer_array *outputs = allocate(linker, graph->output_count, sizeof *outputs);
    model->inputs = allocate(linker, graph->input_count, sizeof *model->inputs);
    model->outputs = allocate(linker, graph->output_count, sizeof *model->outputs);
    if (!inputs || !outputs || !model->inputs || !model->outputs)
        return;
    define_initializers(linker, scope, graph);
    size_t constants = model->value_count;
    for (size_t index = 0; index < graph->input_count && is_sound(linker); index++) {
        const clinfer_array *declared = &graph->inputs[index].declared;
        /* Older files list their weights as inputs too. */
        const json_t *known = json_object_get(scope->numbers, declared->name);
        if (known && (size_t)json_integer_value(known) < constants)
            continue;
        check_port(linker, &graph->inputs[index], declared->element);
        inputs[model->info.input_count] = *declared;
        model->inputs[model->info.input_count++] =
            define(linker, scope, declared->name, declared->element);
    }
    link_nodes(linker, scope, graph);
    for (size_t index = 0; index < graph->output_count && is_sound(linker); index++) {
        outputs[index] = graph->outputs[index].declared;
        model->outputs[index] = look_up(linker, scope, outputs[index].name);
        if (model->outputs[index] != ABSENT)
            outputs[index].element = model->values[model->outputs[index]].element;
        check_port(linker, &graph->outputs[index], outputs[index].element);
    }
    model->info.inputs = inputs;
    model->info.outputs = outputs;
    model->info.output_count = graph->output_count;
}

clinfer_status model_link(struct onnx_model *model, clinfer_error *error)
{
    struct linker linker = {.model = model};
    struct scope scope = {.numbers = json_object()};
    if (has_memory(&linker, scope.numbers != NULL))
        link_main_graph(&linker, &scope);
    json_decref(scope.numbers);
    if (*linker.gaps.text) {
        error_set(error, CLINFER_ERROR_UNSUPPORTED, model->file.path, "not supported:%s%s",
                  linker.gaps.text, linker.gaps.overflowed ? ", and more" : "");
        error_hint(error, "doc/onnx.md lists the operators; an fp32 export that was not optimised "
                          "for onnxruntime needs the fewest");
        return CLINFER_ERROR_UNSUPPORTED;
    }
    if (model->info.output_count == 0)
        refuse_name(&linker, "graph", "has no output");
    return latch_report(&linker.error, error);
}
