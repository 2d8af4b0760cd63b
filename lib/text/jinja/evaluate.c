#include "text/jinja/interpreter.h"

#include "text/jinja/operators.h"

static struct value look_up(struct machine *machine, const struct scope *scope,
                            struct text_view name)
{
    for (; scope; scope = scope->parent) {
        const struct value *found = dict_find(machine, &scope->variables, value_text(name));
        if (found)
            return *found;
    }
    const struct builtin *function = builtin_find(global_functions, name);
    return function ? (struct value){VALUE_FUNCTION, .function.builtin = function}
                    : value_missing(name);
}

/* Leaves out keyword arguments. */
static struct list evaluate_items(struct machine *machine, struct scope *scope,
                                  const struct node *items, enum list_style style)
{
    size_t count = 0;
    for (const struct node *item = items; item; item = item->next)
        count += item->kind != NODE_KEYWORD;
    struct list list = list_create(machine, count, style);
    for (size_t i = 0; items && i < list.count; items = items->next)
        if (items->kind != NODE_KEYWORD)
            list.items[i++] = evaluate(machine, scope, items);
    return list;
}

static void spread(struct machine *machine, struct dict *named, struct value mapping)
{
    if (mapping.kind != VALUE_DICT)
        value_refuse(machine, "spread", mapping);
    for (size_t i = 0;
         mapping.kind == VALUE_DICT && i < mapping.dict->count && machine_step(machine, 1); i++) {
        struct entry entry = mapping.dict->entries[i];
        if (entry.key.kind == VALUE_STRING)
            dict_set(machine, named, entry.key, entry.value);
        else
            value_refuse(machine, "name an argument by", entry.key);
    }
}

static struct arguments evaluate_arguments(struct machine *machine, struct scope *scope,
                                           const struct node *items)
{
    struct arguments arguments = {.positional = evaluate_items(machine, scope, items, LIST_TUPLE)};
    for (; items && machine_ok(machine); items = items->next) {
        if (items->kind != NODE_KEYWORD)
            continue;
        struct value value = evaluate(machine, scope, items->operand);
        if (items->name.size)
            dict_set(machine, &arguments.named, value_text(items->name), value);
        else
            spread(machine, &arguments.named, value);
    }
    return arguments;
}

static struct value evaluate_dict(struct machine *machine, struct scope *scope,
                                  const struct node *node)
{
    struct list flat = evaluate_items(machine, scope, node->items, LIST_PLAIN);
    struct value dict = value_new_dict(machine);
    for (size_t i = 0; dict.kind == VALUE_DICT && i + 1 < flat.count && machine_ok(machine); i += 2)
        dict_set(machine, dict.dict, flat.items[i], flat.items[i + 1]);
    return dict;
}

static struct value evaluate_slice(struct machine *machine, struct scope *scope,
                                   const struct node *node, struct value subject)
{
    struct list bounds = evaluate_items(machine, scope, node->items, LIST_PLAIN);
    return bounds.count == 3 ? value_slice(machine, subject, bounds.items) : VALUE_OF_UNDEFINED;
}

static struct value evaluate_call(struct machine *machine, struct scope *scope,
                                  const struct node *node, struct value callee)
{
    struct arguments arguments = evaluate_arguments(machine, scope, node->items);
    if (callee.kind == VALUE_MACRO)
        return call_macro(machine, callee, arguments);
    if (callee.kind != VALUE_FUNCTION)
        return value_refuse(machine, "call", callee);
    return builtin_call(machine, callee.function.builtin,
                        callee.function.self ? *callee.function.self : VALUE_OF_NONE, arguments);
}

static struct value evaluate_filter(struct machine *machine, struct scope *scope,
                                    const struct node *node, struct value subject)
{
    struct arguments arguments = evaluate_arguments(machine, scope, node->items);
    return node->kind == NODE_TEST
               ? value_boolean(builtin_test(machine, node->name, subject, arguments))
               : builtin_filter(machine, node->name, subject, arguments);
}

struct value evaluate_block_filters(struct machine *machine, struct scope *scope,
                                    const struct node *filters, struct value text)
{
    if (!filters || !machine_descend(machine))
        return text;
    text = evaluate_block_filters(machine, scope, filters->subject, text);
    machine->depth--;
    return evaluate_filter(machine, scope, filters, text);
}

static struct value evaluate_binary(struct machine *machine, struct scope *scope,
                                    const struct node *node, struct value left)
{
    if (node->operation != OPERATOR_AND && node->operation != OPERATOR_OR)
        return operator_apply(machine, node->operation, left,
                              evaluate(machine, scope, node->operand));
    bool decided = value_is_true(left) == (node->operation == OPERATOR_OR);
    return decided ? left : evaluate(machine, scope, node->operand);
}

static struct value evaluate_comparison(struct machine *machine, struct scope *scope,
                                        const struct node *node, struct value left)
{
    for (const struct node *link = node->items; link; link = link->next) {
        struct value right = evaluate(machine, scope, link->operand);
        if (!value_is_true(operator_apply(machine, link->operation, left, right)))
            return value_boolean(false);
        left = right;
    }
    return value_boolean(true);
}

static struct value evaluate_on_subject(struct machine *machine, struct scope *scope,
                                        const struct node *node, struct value subject)
{
    switch (node->kind) {
    case NODE_ATTRIBUTE:
        return value_attribute(machine, subject, node->name);
    case NODE_SUBSCRIPT:
        return value_subscript(machine, subject, evaluate(machine, scope, node->operand));
    case NODE_SLICE:
        return evaluate_slice(machine, scope, node, subject);
    case NODE_CALL:
        return evaluate_call(machine, scope, node, subject);
    case NODE_NOT:
        return value_boolean(!value_is_true(subject));
    case NODE_BINARY:
        return evaluate_binary(machine, scope, node, subject);
    case NODE_COMPARISON:
        return evaluate_comparison(machine, scope, node, subject);
    default:
        return evaluate_filter(machine, scope, node, subject);
    }
}

static struct value evaluate_node(struct machine *machine, struct scope *scope,
                                  const struct node *node)
{
    switch (node->kind) {
    case NODE_CONSTANT:
        return node->constant;
    case NODE_VARIABLE:
        return look_up(machine, scope, node->name);
    case NODE_LIST:
        return value_list(evaluate_items(machine, scope, node->items, LIST_PLAIN));
    case NODE_TUPLE:
        return value_list(evaluate_items(machine, scope, node->items, LIST_TUPLE));
    case NODE_DICT:
        return evaluate_dict(machine, scope, node);
    case NODE_CONDITIONAL:
        if (value_is_true(evaluate(machine, scope, node->condition)))
            return evaluate(machine, scope, node->subject);
        return node->operand ? evaluate(machine, scope, node->operand) : VALUE_OF_UNDEFINED;
    default:
        return evaluate_on_subject(machine, scope, node, evaluate(machine, scope, node->subject));
    }
}

struct value evaluate(struct machine *machine, struct scope *scope, const struct node *node)
{
    if (!machine_descend(machine))
        return VALUE_OF_UNDEFINED;
    machine->line = node->line;
    struct value value = evaluate_node(machine, scope, node);
    machine->depth--;
    return value;
}
