/* A language model's blocks, in one layout whichever family and format they came from. */
#include "base/text.h"
#include "model/language/loaded.h"
#include "model/layers/stack.h"

/* Some checkpoints store a tied head a second time. */
static bool is_copy(const struct stored_tensor *a, const struct stored_tensor *b)
{
    if (!a || !b || !a->data || a->type != b->type || !shape_equal(&a->shape, &b->shape))
        return false;
    size_t bytes = type_bytes(a->type, shape_count(&a->shape));
    bool same = memcmp(a->data, b->data, bytes) == 0;
    file_release_pages(a->data, bytes);
    file_release_pages(b->data, bytes);
    return same;
}

static void load_blocks(struct loader *loader, const struct config *config, enum type quantize)
{
    const struct stored_tensor *embedding = loader_find(loader, PART_EMBEDDING, "weight");
    const struct stored_tensor *head = loader_find(loader, PART_HEAD, "weight");
    bool tied = config->may_tie && (!head || is_copy(head, embedding));
    size_t tokens = embedding ? embedding->shape.sizes[0] : 0, width = config->width;
    tokens = size_max(size_min(tokens, MAX_WIDTH), 1);
    /* Four bits in the head cost far more accuracy than in any other matrix. */
    enum type head_type = quantize == TYPE_NONE ? TYPE_NONE : TYPE_Q8_0;

    loader_begin_block(loader, BLOCK_EMBEDDING);
    if (config->architecture->learned_positions)
        load_matrix(loader, PART_POSITIONS, config->context, width, false);
    loader->quantize = tied ? head_type : quantize;
    load_matrix(loader, PART_EMBEDDING, tokens, width, false);
    loader->quantize = quantize;
    load_layers(loader, config);
    loader_begin_block(loader, BLOCK_HEAD);
    load_norm(loader, config, PART_OUTPUT_NORM);
    loader->quantize = head_type;
    if (!tied)
        load_matrix(loader, PART_HEAD, tokens, width, true);
}

/* Buffers that old checkpoints saved, RoPE factors (read with the configuration), encoders of
 * pictures and sounds, and layers for multi-token prediction. */
bool tensor_is_harmless(const char *name)
{
    static const char *const endings[] = {".rotary_emb.inv_freq",     ".attn.bias",
                                          ".attn.masked_bias",        "rope_freqs.weight",
                                          "rope_factors_long.weight", "rope_factors_short.weight"};
    for (size_t i = 0; i < COUNT_OF(endings); i++) {
        if (text_ends(name, endings[i]))
            return true;
    }
    return strstr(name, "vision_tower.") || strstr(name, "multi_modal_projector.") ||
           strstr(name, "visual.") || text_starts(name, "mtp.") || text_starts(name, "v.") ||
           text_starts(name, "a.") || text_starts(name, "mm.");
}

clinfer_status model_load_weights(struct model *model, enum type quantize, clinfer_error *error)
{
    const struct checkpoint *checkpoint = &model->checkpoint;
    const struct architecture *architecture = model->config.architecture;
    struct loader loader = {.checkpoint = checkpoint,
                            .arena = &model->arena,
                            .weights = &model->weights,
                            .naming = checkpoint->format == FORMAT_GGUF
                                          ? architecture->gguf_naming
                                          : architecture->folder_naming};
    loader.used = loader_allocate(&loader, checkpoint->tensor_count, sizeof *loader.used);
    load_blocks(&loader, &model->config, quantize);
    for (size_t i = 0; i < checkpoint->tensor_count && !loader_failed(&loader); i++) {
        const struct stored_tensor *tensor = &checkpoint->tensors[i];
        if (!loader.used[i] && !tensor_is_harmless(tensor->name))
            LATCH(&loader.error, CLINFER_ERROR_UNSUPPORTED, tensor->file,
                  "tensor %.200s has no place in this architecture as clinfer knows it",
                  tensor->name);
    }
    return loader_finish(&loader, error);
}
