/* The safetensors files of a folder, sharded or not. */
#pragma once

#include "format/checkpoint.h"

/* `named` is the file that the user gave, or NULL. It must last as long as the checkpoint. */
clinfer_status safetensors_read_folder(struct checkpoint *checkpoint, const char *named,
                                       clinfer_error *error);
