/* The library's side of `clinfer tune`. */
#include "api/tools.h"

#include "api/handles.h"
#include "api/speech_handles.h"
#include "api/tool_results.h"
#include "backend/opencl/tune/tuner.h"
#include "model/language/loaded.h"

#include <string.h>

/* Only quantised products have shapes to tune, so other models are tuned as if of type `usual`. */
static struct layer_sizes sizes_of(const struct config *config, const struct weights *weights,
                                   enum type usual, size_t batch_rows)
{
    enum type type = weights_main_type(weights);
    return (struct layer_sizes){
        .type = type == TYPE_NONE ? usual : type,
        .width = config->width,
        .feed_width = config->experts ? config->expert_width : config->feed_width,
        .heads_per_key = config->heads / config->key_heads,
        .key_heads = config->key_heads,
        .head_size = config->head_size,
        .batch_rows = batch_rows,
    };
}

static struct layer_sizes layer_of(const struct model *model)
{
    return sizes_of(&model->config, &model->weights, usual_layer.type, 0);
}

static struct layer_sizes layer_of_speech(const struct whisper *model)
{
    return sizes_of(&model->encoder, &model->weights, TYPE_Q8_0,
                    model->source.config.audio_context);
}

static clinfer_status choose_searches(const clinfer_tool *tool, bool *wanted, clinfer_error *error)
{
    for (size_t search = 0; search < SEARCH_COUNT; search++)
        wanted[search] = tool->only_count == 0;
    for (size_t index = 0; index < tool->only_count; index++) {
        size_t search = 0;
        while (search < SEARCH_COUNT && strcmp(search_name(search), tool->only[index]) != 0)
            search++;
        if (search == SEARCH_COUNT)
            return FAIL(error, CLINFER_ERROR_INPUT, "--search",
                        "expected one_row, eight_rows, batch, clblast, gemm, gemm_or_clblast or "
                        "fused_or_clblast, not '%s'",
                        tool->only[index]);
        wanted[search] = true;
    }
    return CLINFER_OK;
}

static void add_result(void *user, const struct search_result *result)
{
    clinfer_tool *tool = user;
    tool->launches += result->launches;
    tool->clblast_calls += result->clblast_calls;
    json_t *search = json_pack(
        "{s:s, s:s, s:I, s:I, s:I, s:o, s:o, s:b, s:s, s:I, s:I, s:o}", "name", result->name,
        "type", type_traits(result->layer.type)->name, "rows", (json_int_t)result->rows, "width",
        (json_int_t)result->layer.width, "feed_width", (json_int_t)result->layer.feed_width,
        "before_seconds", json_from_measure(result->before), "after_seconds",
        json_from_measure(result->after), "changed", result->changed, "choice", result->choice,
        "tried", (json_int_t)result->tried, "rejected", (json_int_t)result->rejected, "problem",
        json_from_text(result->problem));
    tool_add_result(tool, "searches", search);
}

static clinfer_status without_device(const struct device_settings *settings,
                                     const struct selection *selection, clinfer_error *error)
{
    if (!selection->fell_back) {
        log_info(&settings->logger, "nothing to tune, as models run on the CPU: %s",
                 selection->reason);
        return CLINFER_OK;
    }
    error_set(error, CLINFER_ERROR_NO_DEVICE, "no OpenCL device to tune", "%s", selection->reason);
    error_hint(error, "run `clinfer doctor`");
    return CLINFER_ERROR_NO_DEVICE;
}

static clinfer_status tune_device(const struct tuner_options *tuner, bool reset,
                                  clinfer_error *error)
{
    const struct device *device = tuner->device;
    char path[PATH_MAX];
    clinfer_status status = tuning_path(device, path, error);
    if (status != CLINFER_OK)
        return status;
    tool_add_device(tuner->user,
                    json_pack("{s:s, s:o, s:s, s:o, s:[]}", "platform", driver_id(device->driver),
                              "device", json_from_text(device->name), "kernels",
                              tuner->dot == DOT_NONE ? "portable" : "dot", "file",
                              json_from_text(path), "searches"));
    return reset ? tuning_remove(device, error) : tuner_run(tuner, error);
}

clinfer_status clinfer_tools_tune(clinfer_tool *tool, const clinfer_model *model,
                                  const clinfer_speech_model *speech_model, bool reset,
                                  clinfer_error *error)
{
    struct device_settings settings;
    struct inventory inventory = {0};
    struct selection selection = {0};
    struct tuner_options tuner = {
        .layer = model          ? layer_of(model->model)
                 : speech_model ? layer_of_speech(&speech_model->whisper)
                                : usual_layer,
        .seconds = tool->seconds,
        .logger = &settings.logger,
        .progress = tool->on_progress,
        .finished = add_result,
        .user = tool,
    };
    clinfer_status status = settings_read(tool->devices, &settings, error);
    if (status == CLINFER_OK)
        status = choose_searches(tool, tuner.wanted, error);
    if (status == CLINFER_OK)
        status = settings_select(&settings, false, &inventory, &selection, error);
    if (status == CLINFER_OK && selection.chosen_count == 0)
        status = without_device(&settings, &selection, error);
    /* Spare cards, which take only what overflows, are tuned when they are named. */
    size_t count = selection.spread ? selection.chosen_count : size_min(selection.chosen_count, 1);
    for (size_t index = 0; index < count && status == CLINFER_OK; index++) {
        tuner.device = selection.chosen[index]->device;
        tuner.dot = target_for(tuner.device, settings.tier).dot;
        tuner.memory_limit = settings.memory_limit;
        status = tune_device(&tuner, reset, error);
    }
    selection_free(&selection);
    inventory_free(&inventory);
    settings_free(&settings);
    return status;
}
