/* Matching a caller's arrays to a model's inputs. */
#include "model/onnx/plain.h"

static clinfer_status refuse_listing(const struct onnx_model *model, const char *name,
                                     const char *problem, clinfer_error *error)
{
    error_set(error, CLINFER_ERROR_INPUT, model->file.path, "input '%.200s' %s", name, problem);
    struct bytes list = {0};
    for (size_t index = 0; index < model->info.input_count; index++) {
        const clinfer_array *input = &model->info.inputs[index];
        bytes_printf(&list, "%s%s (%s%s)", index ? ", " : "", input->name,
                     element_name(input->element),
                     input->rank < 0 ? "" : sizes_text(input->sizes, (size_t)input->rank).text);
    }
    error_hint(error, "the model takes %s", list.size && !list.failed ? list.data : "no input");
    bytes_free(&list);
    return CLINFER_ERROR_INPUT;
}

static clinfer_status match(const struct onnx_model *model, const clinfer_array *given,
                            size_t count, const clinfer_array **matched, clinfer_error *error)
{
    const clinfer_network_info *info = &model->info;
    for (size_t index = 0; index < count; index++) {
        const char *name = given[index].name;
        size_t input = 0;
        while (name && input < info->input_count && strcmp(info->inputs[input].name, name) != 0)
            input++;
        if (name && input == info->input_count)
            return refuse_listing(model, name, "does not exist", error);
        if (name && matched[input])
            return refuse_listing(model, name, "is given twice", error);
        if (name)
            matched[input] = &given[index];
    }
    if (count > info->input_count)
        return FAIL(error, CLINFER_ERROR_INPUT, model->file.path,
                    "%zu inputs were given, and the model takes %zu", count, info->input_count);
    for (size_t index = 0, input = 0; index < count; index++) {
        while (!given[index].name && matched[input])
            input++;
        if (!given[index].name)
            matched[input] = &given[index];
    }
    return CLINFER_OK;
}

static bool has_declared_shape(const clinfer_array *declared, const clinfer_array *given)
{
    for (int32_t axis = 0; axis < declared->rank; axis++) {
        if (declared->sizes[axis] >= 0 && declared->sizes[axis] != given->sizes[axis])
            return false;
    }
    return declared->rank < 0 || declared->rank == given->rank;
}

static bool is_same_kind(clinfer_element a, clinfer_element b)
{
    return element_is_real(a) ? element_is_real(b) : plain_type(a) == plain_type(b);
}

/* Whether the integers of `given` have survived their conversion. */
static bool kept_values(const struct array *given, const struct onnx_value *value)
{
    bool signs_differ = element_is_signed(given->element) != element_is_signed(value->element);
    for (size_t index = 0; index < value_count(value); index++) {
        int64_t whole;
        elements_convert(given->element,
                         (const char *)given->data + index * element_size(given->element), 1,
                         CLINFER_INT64, &whole);
        if (whole != value_whole(value, index) || (signs_differ && whole < 0))
            return false;
    }
    return true;
}

/* NumPy makes float64 and int64 unasked, so only the kind of number has to match. */
static clinfer_status bind(const struct onnx_model *model, const clinfer_array *declared,
                           const clinfer_array *given, struct onnx_value *value,
                           struct arena *arena, clinfer_error *error)
{
    const char *path = model->file.path, *name = declared->name;
    struct array array = {.data = given->data, .element = given->element};
    if (!array_shape_from(given->sizes, (size_t)given->rank, &array.shape) ||
        (!array.data && shape_count(&array.shape)))
        return FAIL(error, CLINFER_ERROR_INPUT, path,
                    "input '%.200s' has no data, a negative size, more than %d axes or more than "
                    "%zu values",
                    name, MAX_RANK, ARRAY_LIMIT);
    if (!element_size(array.element) || !is_same_kind(array.element, declared->element))
        return FAIL(error, CLINFER_ERROR_INPUT, path, "input '%.200s' is %s, and must be %s", name,
                    element_name(array.element), element_name(declared->element));
    if (!has_declared_shape(declared, given))
        return FAIL(error, CLINFER_ERROR_INPUT, path,
                    "input '%.200s' has the shape %s, and must have %s", name,
                    shape_text(&array.shape).text,
                    sizes_text(declared->sizes, (size_t)declared->rank).text);
    if (!value_take_array(value, &array, arena))
        return FAIL_MEMORY(error, path);
    if (array.element != value->element && !element_is_real(array.element) &&
        !kept_values(&array, value))
        return FAIL(error, CLINFER_ERROR_INPUT, path, "input '%.200s' has values that are not %s",
                    name, element_name(declared->element));
    return CLINFER_OK;
}

clinfer_status inputs_bind(const struct onnx_model *model, const clinfer_array *given, size_t count,
                           struct onnx_value *values, struct arena *arena, clinfer_error *error)
{
    const clinfer_array **matched =
        arena_allocate(arena, model->info.input_count, sizeof(const clinfer_array *));
    if (!matched)
        return FAIL_MEMORY(error, model->file.path);
    clinfer_status status = match(model, given, count, matched, error);
    for (size_t index = 0; index < model->info.input_count && status == CLINFER_OK; index++) {
        const clinfer_array *declared = &model->info.inputs[index];
        status = matched[index] ? bind(model, declared, matched[index],
                                       &values[model->inputs[index]], arena, error)
                                : refuse_listing(model, declared->name, "is missing", error);
    }
    return status;
}
