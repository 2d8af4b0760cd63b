#include "api/engine.h"
#include "api/required.h"
#include "api/sized.h"
#include "model/onnx/onnx.h"

#include <stdlib.h>

struct clinfer_network {
    struct onnx_model *model;
    struct engine *engine;
    struct onnx_session *session;
};

clinfer_status clinfer_network_load(const char *path, const clinfer_network_options *options,
                                    clinfer_network **network, clinfer_error *error)
{
    RETURN_IF_NULL(error, network);
    *network = NULL;
    RETURN_IF_NULL(error, path);
    COPY_OR_RETURN(error, clinfer_network_options, given, options);
    clinfer_network *loaded = calloc(1, sizeof *loaded);
    if (!loaded)
        return FAIL_MEMORY(error, path);
    clinfer_status status = onnx_model_load(path, &loaded->model, error);
    if (status == CLINFER_OK)
        status = engine_create(given.devices, &loaded->engine, error);
    if (status == CLINFER_OK)
        status =
            onnx_session_create(loaded->model, loaded->engine->scheduler, &loaded->session, error);
    if (status != CLINFER_OK) {
        clinfer_network_free(loaded);
        return status;
    }
    onnx_session_seed(loaded->session, given.seed);
    *network = loaded;
    return CLINFER_OK;
}

void clinfer_network_free(clinfer_network *network)
{
    if (!network)
        return;
    onnx_session_free(network->session);
    engine_free(network->engine);
    onnx_model_free(network->model);
    free(network);
}

const clinfer_network_info *clinfer_network_get_info(const clinfer_network *network)
{
    return network ? onnx_model_info(network->model) : NULL;
}

clinfer_status clinfer_network_run(clinfer_network *network, const clinfer_array *inputs,
                                   size_t input_count, const clinfer_array **outputs,
                                   clinfer_error *error)
{
    RETURN_IF_NULL(error, outputs);
    *outputs = NULL;
    RETURN_IF_NULL(error, network);
    RETURN_IF_NULL_ARRAY(error, inputs, input_count);
    return onnx_session_run(network->session, inputs, input_count, outputs, error);
}

const clinfer_report *clinfer_network_report(clinfer_network *network)
{
    return network ? engine_report(network->engine) : NULL;
}
