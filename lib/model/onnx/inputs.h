/* Matching a caller's arrays to a model's inputs. */
#pragma once

#include "model/onnx/program.h"

/* Sets each input's value, with any conversion in the arena. */
clinfer_status inputs_bind(const struct onnx_model *model, const clinfer_array *given, size_t count,
                           struct onnx_value *values, struct arena *arena, clinfer_error *error);
