#include "model/whisper/published.h"

#include "model/whisper/bounds.h"

#define HEAD_SIZE 64

static const struct published {
    const char *name;
    size_t vocabulary_size, mel_bins, width, encoder_layers, decoder_layers;
    uint16_t heads[24]; /* each is 100 * layer + head; none is in layer 0 */
} models[] = {
    /* clang-format off */
    {"tiny", 51865, 80, 384, 4, 4, {202, 300, 302, 303, 304, 305}},
    {"tiny.en", 51864, 80, 384, 4, 4, {100, 200, 205, 300, 301, 302, 303, 304}},
    {"base", 51865, 80, 512, 6, 6, {301, 402, 403, 407, 501, 502, 504, 506}},
    {"base.en", 51864, 80, 512, 6, 6, {303, 407, 501, 505, 507}},
    {"small", 51865, 80, 768, 12, 12, {503, 509, 800, 804, 807, 808, 900, 907, 909, 1005}},
    {"small.en", 51864, 80, 768, 12, 12,
     {606, 700, 703, 708, 802, 805, 807, 900, 904, 908, 910, 1000, 1001, 1002, 1003, 1006, 1011,
      1102, 1104}},
    {"medium", 51865, 80, 1024, 24, 24, {1315, 1504, 1515, 1601, 2000, 2304}},
    {"medium.en", 51864, 80, 1024, 24, 24,
     {1104, 1401, 1412, 1414, 1504, 1600, 1604, 1609, 1712, 1714, 1807, 1810, 1815, 2000, 2003,
      2009, 2014, 2112}},
    {"large-v2", 51865, 80, 1280, 32, 32,
     {1012, 1317, 1611, 1612, 1613, 1715, 1716, 1804, 1811, 1819, 1911, 2102, 2103, 2203, 2209,
      2212, 2305, 2307, 2313, 2505, 2601, 2612, 2715}},
    {"large-v3", 51866, 128, 1280, 32, 32,
     {700, 1017, 1218, 1312, 1601, 1714, 1911, 2104, 2401, 2506}},
    {"large-v3-turbo", 51866, 128, 1280, 32, 4, {204, 211, 303, 306, 311, 314}},
    /* clang-format on */
};

static struct whisper_config config_of(const struct published *model)
{
    return (struct whisper_config){
        .vocabulary_size = model->vocabulary_size,
        .mel_bins = model->mel_bins,
        .width = model->width,
        .audio_context = WHISPER_MAX_AUDIO_CONTEXT,
        .text_context = WHISPER_MAX_TEXT_CONTEXT,
        .encoder_layers = model->encoder_layers,
        .encoder_heads = model->width / HEAD_SIZE,
        .decoder_layers = model->decoder_layers,
        .decoder_heads = model->width / HEAD_SIZE,
    };
}

bool whisper_published_config(const char *name, struct whisper_config *config)
{
    if (strcmp(name, "turbo") == 0)
        name = "large-v3-turbo";
    for (const struct published *model = models; model < models + COUNT_OF(models); model++) {
        if (strcmp(model->name, name) == 0) {
            *config = config_of(model);
            return true;
        }
    }
    return false;
}

static const struct published *find(const struct whisper_config *config)
{
    for (const struct published *model = models; model < models + COUNT_OF(models); model++) {
        struct whisper_config own = config_of(model);
        if (memcmp(&own, config, sizeof own) == 0)
            return model;
    }
    return NULL;
}

const char *whisper_published_name(const struct whisper_config *config)
{
    const struct published *model = find(config);
    return model ? model->name : NULL;
}

size_t whisper_alignment_heads(const struct whisper_source *source, struct alignment_head *heads)
{
    const struct whisper_config *config = &source->config;
    size_t count = 0, listed = source->alignment_head_count;
    /* Distilled models list their teacher's heads, and converters all of the later layers'. */
    size_t step = divide_up(listed, WHISPER_MAX_ALIGNMENT_HEADS);
    for (size_t index = 0; index < listed; index += step) {
        struct alignment_head head = source->alignment_heads[index];
        if (head.layer < config->decoder_layers && head.head < config->decoder_heads)
            heads[count++] = head;
    }
    if (count)
        return count;
    for (const struct published *model = find(config); model && model->heads[count]; count++)
        heads[count] =
            (struct alignment_head){model->heads[count] / 100U, model->heads[count] % 100U};
    if (count)
        return count;
    size_t first = config->decoder_layers / 2 * config->decoder_heads;
    size_t end = config->decoder_layers * config->decoder_heads;
    step = divide_up(end - first, WHISPER_MAX_ALIGNMENT_HEADS);
    for (size_t index = first; index < end; index += step)
        heads[count++] =
            (struct alignment_head){index / config->decoder_heads, index % config->decoder_heads};
    return count;
}
