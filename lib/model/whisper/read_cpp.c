/* whisper.cpp's .bin files: sizes, mel filters, tokens, and then tensors with OpenAI's names up to
 * the end of the file. */
#include "base/reader.h"
#include "base/text.h"
#include "format/file_kind.h"
#include "model/whisper/source.h"

enum {
    MAGIC = 0x67676d6c,
    MAX_NAME = 128,
    MAX_TENSORS = 16384,
    MAX_TOKENS = 1 << 20,
    QUANT_VERSION = 2, /* earlier ones laid their blocks out differently */
    QUANT_VERSION_FACTOR = 1000,
};

static const struct naming naming = {
    .layers = "blocks.",
    .needs_biases = true,
    .parts =
        {
            [PART_ATTENTION_NORM] = {"attn_ln"},
            [PART_QUERY] = {"attn.query"},
            [PART_KEY] = {"attn.key"},
            [PART_VALUE] = {"attn.value"},
            [PART_ATTENTION_OUTPUT] = {"attn.out"},
            [PART_CROSS_NORM] = {"cross_attn_ln"},
            [PART_CROSS_QUERY] = {"cross_attn.query"},
            [PART_CROSS_KEY] = {"cross_attn.key"},
            [PART_CROSS_VALUE] = {"cross_attn.value"},
            [PART_CROSS_OUTPUT] = {"cross_attn.out"},
            [PART_FEED_NORM] = {"mlp_ln"},
            [PART_UP] = {"mlp.0"},
            [PART_DOWN] = {"mlp.2"},
            [PART_STEM] = {"conv1"},
            [PART_SECOND_STEM] = {"conv2"},
            [PART_EMBEDDING] = {"token_embedding"},
            [PART_POSITIONS] = {"positional_embedding"},
            [PART_OUTPUT_NORM] = {"ln_post", "ln"},
            [PART_HEAD] = {"proj_out"},
        },
};

struct cpp_file {
    struct whisper_source *source;
    const char *path;
    struct reader reader;
    uint32_t quant_version;
    clinfer_error *error;
};

#define DAMAGED(file, ...)                                                                         \
    FAIL((file)->error, CLINFER_ERROR_INPUT, (file)->path, "damaged: " __VA_ARGS__)

static clinfer_status truncated(const struct cpp_file *file, const char *part)
{
    return file_truncated(file->path, file->reader.size, part, file->error);
}

static clinfer_status read_sizes(struct cpp_file *file)
{
    struct reader *reader = &file->reader;
    struct whisper_config *config = &file->source->config;
    config->vocabulary_size = reader_u32(reader);
    config->audio_context = reader_u32(reader);
    config->width = reader_u32(reader);
    config->encoder_heads = reader_u32(reader);
    config->encoder_layers = reader_u32(reader);
    config->text_context = reader_u32(reader);
    size_t text_width = reader_u32(reader);
    config->decoder_heads = reader_u32(reader);
    config->decoder_layers = reader_u32(reader);
    config->mel_bins = reader_u32(reader);
    file->quant_version = reader_u32(reader) / QUANT_VERSION_FACTOR;
    /* The filters are the usual ones, which are computed. */
    uint64_t filters = reader_u32(reader), filter_size = reader_u32(reader);
    if (reader->failed)
        return truncated(file, "its header");
    if (text_width != config->width || filters != config->mel_bins || filter_size > UINT16_MAX)
        return FAIL(file->error, CLINFER_ERROR_INPUT, file->path,
                    "this GGML file is not a Whisper model, or its header is damaged");
    return reader_take(reader, filters * filter_size * sizeof(float))
               ? CLINFER_OK
               : truncated(file, "its mel filters");
}

static clinfer_status read_tokens(struct cpp_file *file)
{
    struct whisper_source *source = file->source;
    size_t count = reader_u32(&file->reader);
    if (count > MAX_TOKENS)
        return DAMAGED(file, "it claims %zu tokens", count);
    source->tokens = arena_allocate(&source->checkpoint.arena, count + 1, sizeof *source->tokens);
    if (!source->tokens)
        return FAIL_MEMORY(file->error, file->path);
    for (size_t i = 0; i < count && !file->reader.failed; i++) {
        source->tokens[i].size = reader_u32(&file->reader);
        source->tokens[i].data = reader_take(&file->reader, source->tokens[i].size);
    }
    if (file->reader.failed)
        return truncated(file, "its vocabulary");
    source->token_count = count;
    return CLINFER_OK;
}

static clinfer_status read_tensor(struct cpp_file *file)
{
    struct reader *reader = &file->reader;
    struct checkpoint *checkpoint = &file->source->checkpoint;
    size_t rank = reader_u32(reader), name_size = reader_u32(reader), bytes;
    uint32_t type = reader_u32(reader);
    if (!reader->failed && (rank < 1 || rank > 4 || name_size < 1 || name_size >= MAX_NAME))
        return DAMAGED(file, "no tensor starts at byte %zu", reader->position - 3 * sizeof type);
    if (checkpoint->tensor_count == MAX_TENSORS)
        return DAMAGED(file, "it has more than %d tensors", MAX_TENSORS);
    struct stored_tensor tensor = {.file = file->path, .type = type_from_gguf(type)};
    for (size_t axis = rank; axis > 0 && !reader->failed; axis--)
        tensor.shape.sizes[axis - 1] = reader_u32(reader);
    char name[MAX_NAME] = "";
    if (!reader->failed)
        reader_copy(reader, name, name_size);
    if (reader->failed)
        return truncated(file, "a tensor's description");

    if (tensor.type == TYPE_NONE)
        return FAIL(file->error, CLINFER_ERROR_UNSUPPORTED, file->path,
                    "%s has GGML type %u, which is not supported", name, type);
    if (type_is_quantised(tensor.type) && file->quant_version != QUANT_VERSION) {
        error_set(file->error, CLINFER_ERROR_UNSUPPORTED, file->path,
                  "its quantisation is of version %u, and only %d is supported",
                  file->quant_version, QUANT_VERSION);
        error_hint(file->error, "quantise the model again with a current whisper.cpp");
        return CLINFER_ERROR_UNSUPPORTED;
    }
    /* A convolution's bias is stored as a column. */
    bool is_column = rank == 2 && tensor.shape.sizes[1] == 1 && text_ends(name, ".bias");
    tensor.shape.rank = is_column ? 1 : rank;
    if (!shape_bytes(&tensor.shape, tensor.type, &bytes))
        return DAMAGED(file, "%s has an impossible shape", name);
    tensor.data = reader_take(reader, bytes);
    if (!tensor.data)
        return truncated(file, name);
    tensor.name = arena_printf(&checkpoint->arena, "%s%s", name,
                               text_ends(name, "_embedding") ? ".weight" : "");
    tensor.type_name = type_traits(tensor.type)->name;
    return checkpoint_add(checkpoint, &tensor, file->error);
}

static clinfer_status refuse(const char *path, const struct mapping *mapping, clinfer_error *error)
{
    bool is_known = file_kind_explain(path, mapping->data, mapping->size, "a Whisper model", error);
    if (!is_known)
        error_set(error, CLINFER_ERROR_INPUT, path, "not a whisper.cpp model");
    /* The usual hints for other models' formats speak of GGUF, in which no Whisper comes. */
    if (error && (!is_known || ascii_strcasestr(error->hint, "gguf")))
        error_hint(error, "give a whisper.cpp file, or a Hugging Face or faster-whisper folder");
    return CLINFER_ERROR_INPUT;
}

clinfer_status whisper_read_cpp(struct whisper_source *source, clinfer_error *error)
{
    struct cpp_file file = {.source = source, .path = source->checkpoint.path, .error = error};
    struct mapping mapping;
    source->naming = &naming;
    clinfer_status status = checkpoint_map(&source->checkpoint, file.path, &mapping, error);
    if (status != CLINFER_OK)
        return status;
    file.reader = (struct reader){.data = mapping.data, .size = mapping.size};
    if (reader_u32(&file.reader) != MAGIC)
        return refuse(file.path, &mapping, error);
    status = read_sizes(&file);
    if (status == CLINFER_OK)
        status = read_tokens(&file);
    while (status == CLINFER_OK && reader_left(&file.reader))
        status = read_tensor(&file);
    return status;
}
