/* An encoder that is built as a graph from a Hugging Face folder. */
#pragma once

#include "model/encoder/batch.h"
#include "runtime/scheduler.h"

struct native;

/* Refuses a model_type that has no graph here. */
clinfer_status native_inspect(const struct checkpoint *folder, bool *takes_images,
                              clinfer_error *error);
/* Borrows `folder`, `description` and `batch`, and completes the description. Free it after a
 * failure too, and after the scheduler. */
clinfer_status native_load(const struct checkpoint *folder, struct description *description,
                           const struct encoder_batch *batch, struct native **native,
                           clinfer_error *error);
void native_free(struct native *native);
clinfer_status native_start(struct native *native, struct scheduler *scheduler,
                            clinfer_error *error);
/* Runs what is now in the batch. The features last until the next run. */
clinfer_status native_run(struct native *native, struct features *features, clinfer_error *error);
