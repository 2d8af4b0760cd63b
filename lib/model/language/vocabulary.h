/* The tokenizer and chat template of a checkpoint. */
#pragma once

#include "format/checkpoint.h"
#include "text/tokenizer.h"

/* `*chat_template` lasts as long as the checkpoint, and is NULL if there is none. The caller frees
 * the tokenizer, after a failure too. */
clinfer_status vocabulary_load(struct checkpoint *checkpoint, struct tokenizer **tokenizer,
                               const char **chat_template, clinfer_error *error);
