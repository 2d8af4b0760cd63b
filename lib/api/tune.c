#include "api/tools.h"

#include "api/handles.h"
#include "api/speech_handles.h"
#include "backend/opencl/tune/tuner.h"
#include "model/language/loaded.h"

#include <math.h>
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

static clinfer_status choose_searches(const clinfer_tune_options *options, bool *wanted,
                                      clinfer_error *error)
{
    for (size_t search = 0; search < SEARCH_COUNT; search++)
        wanted[search] = options->search_count == 0;
    for (size_t index = 0; index < options->search_count; index++) {
        size_t search = 0;
        while (search < SEARCH_COUNT && strcmp(search_name(search), options->searches[index]) != 0)
            search++;
        if (search == SEARCH_COUNT)
            return FAIL(error, CLINFER_ERROR_INPUT, "--search",
                        "expected one_row, eight_rows, batch, clblast, gemm, gemm_or_clblast or "
                        "fused_or_clblast, not '%s'",
                        options->searches[index]);
        wanted[search] = true;
    }
    return CLINFER_OK;
}

static void pass_progress(void *user, const char *search, double fraction)
{
    const clinfer_tune_options *options = user;
    options->progress(options->user, search, fraction);
}

static void pass_result(void *user, const struct search_result *result)
{
    const clinfer_tune_options *options = user;
    options->result(options->user, &(clinfer_search_result){
                                       .name = result->name,
                                       .type = type_traits(result->layer.type)->name,
                                       .rows = result->rows,
                                       .width = result->layer.width,
                                       .feed_width = result->layer.feed_width,
                                       .before = isfinite(result->before) ? result->before : 0,
                                       .after = isfinite(result->after) ? result->after : 0,
                                       .changed = result->changed,
                                       .choice = result->choice,
                                       .problem = result->problem,
                                       .tried = result->tried,
                                       .rejected = result->rejected,
                                       .launches = result->launches,
                                       .clblast_calls = result->clblast_calls,
                                   });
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

static clinfer_status tune_device(const clinfer_tune_options *options,
                                  const struct tuner_options *tuner, clinfer_error *error)
{
    const struct device *device = tuner->device;
    char path[PATH_MAX];
    clinfer_status status = tuning_path(device, path, error);
    if (status != CLINFER_OK)
        return status;
    options->device(options->user,
                    &(clinfer_tuned_device){driver_id(device->driver), device->name,
                                            tuner->dot == DOT_NONE ? "portable" : "dot", path});
    return options->reset ? tuning_remove(device, error) : tuner_run(tuner, error);
}

clinfer_status clinfer_tools_tune(const clinfer_tune_options *options, clinfer_error *error)
{
    clinfer_tune_options given = *options;
    struct device_settings settings;
    struct inventory inventory = {0};
    struct selection selection = {0};
    struct tuner_options tuner = {
        .layer = options->model          ? layer_of(options->model->model)
                 : options->speech_model ? layer_of_speech(&options->speech_model->whisper)
                                         : usual_layer,
        .seconds = options->seconds,
        .logger = &settings.logger,
        .progress = pass_progress,
        .finished = pass_result,
        .user = &given,
    };
    clinfer_status status = settings_read(options->devices, &settings, error);
    if (status == CLINFER_OK)
        status = choose_searches(options, tuner.wanted, error);
    if (status == CLINFER_OK)
        status = settings_select(&settings, false, &inventory, &selection, error);
    if (status == CLINFER_OK && selection.chosen_count == 0)
        status = without_device(&settings, &selection, error);
    /* Spare cards, which take only what overflows, are tuned when they are named. */
    size_t count = selection.spread ? selection.chosen_count : size_min(selection.chosen_count, 1);
    for (size_t index = 0; index < count && status == CLINFER_OK; index++) {
        tuner.device = selection.chosen[index]->device;
        tuner.dot = dot_spelling_for(tuner.device, settings.tier);
        tuner.memory_limit = settings.memory_limit;
        status = tune_device(options, &tuner, error);
    }
    selection_free(&selection);
    inventory_free(&inventory);
    settings_free(&settings);
    return status;
}

clinfer_engine *clinfer_tools_decoder_engine(clinfer_decoder *decoder)
{
    return decoder->engine;
}

const char *clinfer_tools_device_name(const clinfer_engine *engine, size_t device)
{
    return device < engine->device_count ? engine->backends[device]->name : NULL;
}

double clinfer_tools_bandwidth(clinfer_engine *engine, size_t device)
{
    return opencl_bandwidth(engine->backends[device]);
}

void clinfer_tools_take_profile(clinfer_engine *engine, size_t device,
                                void (*visit)(void *user, const clinfer_kernel_time *kernel),
                                void *user)
{
    const struct profile_entry *entries;
    size_t count = opencl_profile_take(engine->backends[device], &entries);
    for (size_t index = 0; index < count && visit; index++) {
        const struct profile_entry *entry = &entries[index];
        visit(user,
              &(clinfer_kernel_time){entry->name, entry->launches, entry->bytes, entry->seconds});
    }
}
