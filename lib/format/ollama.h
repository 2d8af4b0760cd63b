/* Ollama's models. A store has manifests/HOST/NAMESPACE/MODEL/TAG, each a list of layers, which are
 * the files blobs/sha256-HASH: GGUF weights, a template, a system prompt, messages and parameters.
 */
#pragma once

#include "format/checkpoint.h"

/* Lists that the layers add to the metadata: how each chat begins, and what ends an answer. */
#define OLLAMA_MESSAGES "ollama.messages"
#define OLLAMA_STOPS "ollama.stop"
/* And the path of the vision tower, if that is a layer of its own. */
#define OLLAMA_PROJECTOR "ollama.projector"

/* Reads checkpoint->path, a GGUF file or a manifest. A blob in a store gets the layers of the
 * oldest manifest that lists it. */
clinfer_status ollama_read(struct checkpoint *checkpoint, clinfer_error *error);
/* Brings what Ollama's converter wrote to llama.cpp's form, and leaves other files as they are. */
clinfer_status ollama_adapt(struct checkpoint *checkpoint, clinfer_error *error);
