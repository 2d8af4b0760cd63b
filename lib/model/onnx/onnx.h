/* ONNX models, lowered to the graph. A model is read and checked without a device; a session runs
 * it on a scheduler. */
#pragma once

#include "runtime/scheduler.h"

#include <clinfer/network.h>

struct onnx_model;
struct onnx_session;

/* Operators, attributes and types that are lacking are CLINFER_ERROR_UNSUPPORTED, all listed. */
clinfer_status onnx_model_load(const char *path, struct onnx_model **model, clinfer_error *error);
/* Free its session first. */
void onnx_model_free(struct onnx_model *model);
const clinfer_network_info *onnx_model_info(const struct onnx_model *model);

/* Places the model with scheduler_place, so a scheduler serves one session. Both are borrowed. */
clinfer_status onnx_session_create(const struct onnx_model *model, struct scheduler *scheduler,
                                   struct onnx_session **session, clinfer_error *error);
/* Before the scheduler. */
void onnx_session_free(struct onnx_session *session);
/* Starts the random operators' series again. Each run draws new numbers; the first seed is 0. */
void onnx_session_seed(struct onnx_session *session, uint64_t seed);

/* As clinfer_network_run. It keeps the plans of recent input shapes, and goes on without a device
 * that fails. Integers of another width than the model declares are converted. */
clinfer_status onnx_session_run(struct onnx_session *session, const clinfer_array *inputs,
                                size_t input_count, const clinfer_array **outputs,
                                clinfer_error *error);
