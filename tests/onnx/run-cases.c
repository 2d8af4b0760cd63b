/* run-cases PLATFORM CASE...: runs folders of ONNX's test data on one device, whose start would
 * otherwise take most of the time. Writes output N of case C to ./C-N.npy, and for each case the
 * line "STATUS DEVICE_OPS CPU_OPS FALLBACKS MESSAGE". */
#include "api/engine.h"
#include "model/onnx/onnx.h"

#include <clinfer/files.h>

#include <inttypes.h>
#include <limits.h>
#include <stdio.h>

#define MAX_INPUTS 16

static clinfer_status write_outputs(const clinfer_array *outputs, size_t count, int number,
                                    clinfer_error *error)
{
    for (size_t index = 0; index < count; index++) {
        char path[64];
        snprintf(path, sizeof path, "%d-%zu.npy", number, index);
        FILE *stream = fopen(path, "we");
        bool written = stream && clinfer_array_write(&outputs[index], stream, NULL) == CLINFER_OK;
        if ((stream && fclose(stream) != 0) || !written)
            return FAIL(error, CLINFER_ERROR_FAILED, path, "cannot write it");
    }
    return CLINFER_OK;
}

static clinfer_status run_model(struct scheduler *scheduler, const struct onnx_model *model,
                                const char *folder, int number, clinfer_error *error)
{
    const clinfer_network_info *info = onnx_model_info(model);
    clinfer_array_file *files[MAX_INPUTS] = {0};
    clinfer_array inputs[MAX_INPUTS];
    size_t count = size_min(info->input_count, MAX_INPUTS);
    struct onnx_session *session;
    clinfer_status status = onnx_session_create(model, scheduler, &session, error);
    for (size_t index = 0; index < count && status == CLINFER_OK; index++) {
        char path[PATH_MAX];
        snprintf(path, sizeof path, "%s/test_data_set_0/input_%zu.pb", folder, index);
        status = clinfer_array_open(path, &files[index], &inputs[index], error);
    }
    const clinfer_array *outputs = NULL;
    /* The second run takes the first one's plans. */
    for (int run = 0; run < 2 && status == CLINFER_OK; run++)
        status = onnx_session_run(session, inputs, count, &outputs, error);
    if (status == CLINFER_OK)
        status = write_outputs(outputs, info->output_count, number, error);
    onnx_session_free(session);
    for (size_t index = 0; index < count; index++)
        clinfer_array_close(files[index]);
    return status;
}

static void run_case(struct scheduler *scheduler, const char *folder, int number)
{
    clinfer_report before = scheduler_report(scheduler);
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/model.onnx", folder);
    clinfer_error error = {0};
    struct onnx_model *model;
    clinfer_status status = onnx_model_load(path, &model, &error);
    if (status == CLINFER_OK)
        status = run_model(scheduler, model, folder, number, &error);
    onnx_model_free(model);
    clinfer_report after = scheduler_report(scheduler);
    bool fell_back = after.fallback_count > before.fallback_count;
    printf("%s %" PRIu64 " %" PRIu64 " %zu %s\n",
           status == CLINFER_OK                  ? "done"
           : status == CLINFER_ERROR_UNSUPPORTED ? "refused"
                                                 : "failed",
           after.device_ops - before.device_ops, after.cpu_ops - before.cpu_ops,
           after.fallback_count - before.fallback_count,
           fell_back ? after.fallbacks[before.fallback_count].what : error.why);
    fflush(stdout);
}

int main(int count, char **arguments)
{
    if (count < 2)
        return 2;
    clinfer_device_options options = {
        .size = sizeof options, .platform = arguments[1], .threads = 1};
    clinfer_error error;
    struct engine *engine;
    if (engine_create(&options, &engine, &error) != CLINFER_OK) {
        fprintf(stderr, "%s: %s\n", error.what, error.why);
        return 1;
    }
    for (int index = 2; index < count; index++)
        run_case(engine->scheduler, arguments[index], index - 2);
    engine_free(engine);
    return 0;
}
