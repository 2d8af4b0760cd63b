#include "text/jinja/builtins.h"

#include "text/jinja/print.h"

const struct builtin *builtin_find(const struct builtin *table, struct text_view name)
{
    for (; table->name && name.size; table++)
        if (table->name[0] == name.data[0] && view_is(name, table->name))
            return table;
    return NULL;
}

const struct builtin *builtin_find_method(enum value_kind kind, struct text_view name)
{
    static const struct builtin *const tables[VALUE_FUNCTION + 1] = {
        [VALUE_STRING] = string_methods,
        [VALUE_LIST] = list_methods,
        [VALUE_DICT] = dict_methods,
        [VALUE_LOOP] = loop_methods,
    };
    return tables[kind] ? builtin_find(tables[kind], name) : NULL;
}

static void bind_parameters(struct call *call)
{
    struct text_view names = view_of(call->builtin->parameters);
    const struct arguments *arguments = &call->arguments;
    size_t bound = 0;
    for (size_t i = 0, start = 0, end; start < names.size && i < MAX_PARAMETERS;
         i++, start = end + 1) {
        end = view_find(names, start, view_of(" "));
        const struct value *given = i < arguments->positional.count
                                        ? &arguments->positional.items[i]
                                        : dict_find(call->machine, &arguments->named,
                                                    value_text(view_slice(names, start, end)));
        if (given) {
            call->parameters[i] = *given;
            bound++;
        }
    }
    if (bound != arguments->positional.count + arguments->named.count)
        machine_fail(call->machine, "the arguments do not fit %s(%s)", call->builtin->name,
                     call->builtin->parameters);
}

struct value builtin_call(struct machine *machine, const struct builtin *builtin, struct value self,
                          struct arguments arguments)
{
    struct call call = {machine, builtin, self, .arguments = arguments};
    if (strcmp(builtin->parameters, "*") != 0)
        bind_parameters(&call);
    if (!machine_descend(machine))
        return VALUE_OF_UNDEFINED;
    machine_step(machine, self.kind == VALUE_STRING ? self.string.text.size / BYTES_PER_STEP : 0);
    struct value result = builtin->run(&call);
    machine->depth--;
    return result;
}

struct value builtin_filter(struct machine *machine, struct text_view name, struct value self,
                            struct arguments arguments)
{
    const struct builtin *filter = builtin_find(string_filters, name);
    if (filter)
        self = value_string(value_to_string(machine, self));
    if (!filter)
        filter = builtin_find(collection_filters, name);
    if (!filter)
        filter = builtin_find(scalar_filters, name);
    if (!filter)
        return VALUE_FAIL(machine, "the filter \"%.*s\" is not supported", VIEW_FORMAT(name));
    return builtin_call(machine, filter, self, arguments);
}

bool builtin_test(struct machine *machine, struct text_view name, struct value self,
                  struct arguments arguments)
{
    const struct builtin *test = builtin_find(value_tests, name);
    if (!test)
        machine_fail(machine, "the test \"%.*s\" is not supported", VIEW_FORMAT(name));
    return test && value_is_true(builtin_call(machine, test, self, arguments));
}

static void refuse_parameter(struct call *call, size_t index, const char *wanted)
{
    machine_fail(call->machine, "%s wants %s, not %s", call->builtin->name, wanted,
                 value_type_name(call->parameters[index]));
}

struct marked_view call_string(struct call *call, size_t index)
{
    if (call->parameters[index].kind == VALUE_STRING)
        return call->parameters[index].string;
    refuse_parameter(call, index, "a string");
    return (struct marked_view){.text = view_of("")};
}

int64_t call_integer(struct call *call, size_t index, int64_t fallback)
{
    if (value_is_whole(call->parameters[index]))
        return call->parameters[index].integer;
    if (value_is_given(call->parameters[index]))
        refuse_parameter(call, index, "an integer");
    return fallback;
}
