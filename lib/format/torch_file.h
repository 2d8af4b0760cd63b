/* pytorch_model.bin, the only form of most OPUS-MT, M2M100 and NLLB models: a pickle that describes
 * the tensors, and their storages, either in a zip archive or after it. */
#pragma once

#include "format/checkpoint.h"

/* Adds its float tensors, where they lie, and sorts them. `path` must last as long. */
clinfer_status torch_file_read(struct checkpoint *checkpoint, const char *path,
                               clinfer_error *error);
