#include "text/jinja/interpreter.h"

#include "text/jinja/print.h"

enum flow {
    FLOW_ONWARD,
    FLOW_BREAK,
    FLOW_CONTINUE,
};

static enum flow execute(struct machine *machine, struct scope *scope, const struct node *body,
                         struct marked_bytes *out);

/* Not on the stack, since a macro defined in it may outlive it. NULL after an error. */
static struct scope *open_scope(struct machine *machine, struct scope *parent)
{
    struct scope *scope = machine_allocate(machine, 1, sizeof *scope);
    if (scope)
        scope->parent = parent;
    return scope;
}

static void assign(struct machine *machine, struct scope *scope, const struct node *target,
                   struct value value)
{
    if (target->kind == NODE_VARIABLE) {
        dict_set(machine, &scope->variables, value_text(target->name), value);
    } else if (target->kind == NODE_ATTRIBUTE) {
        struct value owner = evaluate(machine, scope, target->subject);
        if (owner.kind == VALUE_NAMESPACE)
            dict_set(machine, owner.dict, value_text(target->name), value);
        else
            value_refuse(machine, "set an attribute of", owner);
    } else {
        struct list values = value_items(machine, value);
        size_t count = 0;
        for (const struct node *item = target->items; item; item = item->next, count++)
            if (count < values.count)
                assign(machine, scope, item, values.items[count]);
        if (count != values.count)
            machine_fail(machine, "cannot unpack %zu values into %zu names", values.count, count);
    }
}

static struct list loop_items(struct machine *machine, struct scope *scope, const struct node *node)
{
    struct list all = value_items(machine, evaluate(machine, scope, node->subject));
    if (!node->condition)
        return all;
    struct scope inner = {.parent = scope};
    struct list kept = list_create(machine, all.count, LIST_PLAIN);
    kept.count = 0;
    for (size_t i = 0; i < all.count && kept.items && machine_ok(machine); i++) {
        assign(machine, &inner, node->target, all.items[i]);
        if (value_is_true(evaluate(machine, &inner, node->condition)))
            kept.items[kept.count++] = all.items[i];
    }
    return kept;
}

static enum flow execute_for(struct machine *machine, struct scope *scope, const struct node *node,
                             struct marked_bytes *out)
{
    struct list *items = machine_allocate(machine, 1, sizeof *items);
    struct scope *inner = open_scope(machine, scope);
    if (!items || !inner)
        return FLOW_ONWARD;
    *items = loop_items(machine, scope, node);
    for (size_t i = 0; i < items->count && machine_step(machine, 1); i++) {
        inner->variables.count = 0;
        dict_set(machine, &inner->variables, value_text(view_of("loop")),
                 (struct value){VALUE_LOOP, .loop = {items, i}});
        assign(machine, inner, node->target, items->items[i]);
        if (execute(machine, inner, node->body, out) == FLOW_BREAK)
            break;
    }
    return items->count ? FLOW_ONWARD : execute(machine, inner, node->otherwise, out);
}

static enum flow execute_if(struct machine *machine, struct scope *scope, const struct node *node,
                            struct marked_bytes *out)
{
    /* A chain of elif costs no depth. */
    while (!value_is_true(evaluate(machine, scope, node->condition))) {
        node = node->otherwise;
        if (!node || node->kind != NODE_IF || node->next)
            return execute(machine, scope, node, out);
    }
    return execute(machine, scope, node->body, out);
}

static enum flow execute_capture(struct machine *machine, struct scope *scope,
                                 const struct node *node, struct marked_bytes *out)
{
    struct marked_bytes captured = {0};
    enum flow flow = execute(machine, open_scope(machine, scope), node->body, &captured);
    struct value text = value_take_bytes(machine, &captured);
    if (flow != FLOW_ONWARD)
        return flow;
    text = evaluate_block_filters(machine, scope, node->subject, text);
    if (node->target)
        assign(machine, scope, node->target, text);
    else
        print_value(machine, text, out);
    return FLOW_ONWARD;
}

static enum flow execute_statement(struct machine *machine, struct scope *scope,
                                   const struct node *node, struct marked_bytes *out)
{
    switch (node->kind) {
    case NODE_IF:
        return execute_if(machine, scope, node, out);
    case NODE_FOR:
        return execute_for(machine, scope, node, out);
    case NODE_CAPTURE:
        return execute_capture(machine, scope, node, out);
    case NODE_BREAK:
        return FLOW_BREAK;
    case NODE_CONTINUE:
        return FLOW_CONTINUE;
    case NODE_SET:
        assign(machine, scope, node->target, evaluate(machine, scope, node->subject));
        return FLOW_ONWARD;
    case NODE_MACRO:
        dict_set(machine, &scope->variables, value_text(node->name),
                 (struct value){VALUE_MACRO, .macro = {node, scope}});
        return FLOW_ONWARD;
    default:
        print_value(machine, evaluate(machine, scope, node->subject), out);
        return FLOW_ONWARD;
    }
}

static enum flow execute(struct machine *machine, struct scope *scope, const struct node *body,
                         struct marked_bytes *out)
{
    enum flow flow = FLOW_ONWARD;
    if (!scope || !machine_descend(machine))
        return flow;
    for (; body && flow == FLOW_ONWARD && machine_step(machine, 1); body = body->next) {
        machine->line = body->line;
        flow = execute_statement(machine, scope, body, out);
    }
    machine->depth--;
    return flow;
}

static void bind_parameters(struct machine *machine, struct scope *scope, const struct node *macro,
                            const struct arguments *arguments)
{
    size_t index = 0, bound = 0;
    for (const struct node *parameter = macro->items; parameter && machine_step(machine, 1);
         parameter = parameter->next, index++) {
        struct value name = value_text(parameter->name), value = value_missing(parameter->name);
        const struct value *given = index < arguments->positional.count
                                        ? &arguments->positional.items[index]
                                        : dict_find(machine, &arguments->named, name);
        if (given)
            value = *given;
        else if (parameter->operand)
            value = evaluate(machine, scope, parameter->operand);
        bound += given != NULL;
        dict_set(machine, &scope->variables, name, value);
    }
    if (bound != arguments->positional.count + arguments->named.count)
        machine_fail(machine, "the arguments do not fit the macro \"%.*s\"",
                     VIEW_FORMAT(macro->name));
}

struct value call_macro(struct machine *machine, struct value macro, struct arguments arguments)
{
    struct scope *scope = open_scope(machine, macro.macro.scope);
    if (!scope)
        return VALUE_OF_UNDEFINED;
    bind_parameters(machine, scope, macro.macro.definition, &arguments);
    struct marked_bytes text = {0};
    execute(machine, scope, macro.macro.definition->body, &text);
    return value_take_bytes(machine, &text);
}

clinfer_status jinja_render(const struct jinja_template *compiled,
                            const struct jinja_variable *variables, size_t variable_count,
                            time_t now, size_t max_memory, struct marked_bytes *out,
                            clinfer_error *error)
{
    struct machine machine = {
        .origin = compiled->origin, .line = 1, .now = now, .max_memory = max_memory};
    struct scope scope = {0};
    for (size_t i = 0; i < variable_count; i++)
        dict_set(&machine, &scope.variables, value_text(view_of(variables[i].name)),
                 value_from_json(&machine, variables[i].value,
                                 variables[i].from_message ? MARK_MESSAGE : MARK_NONE));
    execute(&machine, &scope, compiled->body, out);
    arena_free(&machine.arena);
    return latch_report(&machine.latch, error);
}
