#include "io/hub/hub.h"

#define OPENAI "openai/whisper-"
#define DISTIL "distil-whisper/distil-"
#define FASTER "Systran/faster-whisper-"

static const struct {
    const char *size, *repository, *spare;
} whisper_sizes[] = {
    {"tiny", OPENAI "tiny", FASTER "tiny"},
    {"tiny.en", OPENAI "tiny.en", FASTER "tiny.en"},
    {"base", OPENAI "base", FASTER "base"},
    {"base.en", OPENAI "base.en", FASTER "base.en"},
    {"small", OPENAI "small", FASTER "small"},
    {"small.en", OPENAI "small.en", FASTER "small.en"},
    {"medium", OPENAI "medium", FASTER "medium"},
    {"medium.en", OPENAI "medium.en", FASTER "medium.en"},
    {"large-v1", OPENAI "large", FASTER "large-v1"},
    {"large-v2", OPENAI "large-v2", FASTER "large-v2"},
    {"large-v3", OPENAI "large-v3", FASTER "large-v3"},
    {"large-v3-turbo", OPENAI "large-v3-turbo", "mobiuslabsgmbh/faster-whisper-large-v3-turbo"},
    {"distil-small.en", DISTIL "small.en", "Systran/faster-distil-whisper-small.en"},
    {"distil-medium.en", DISTIL "medium.en", "Systran/faster-distil-whisper-medium.en"},
    {"distil-large-v2", DISTIL "large-v2", "Systran/faster-distil-whisper-large-v2"},
    {"distil-large-v3", DISTIL "large-v3", "Systran/faster-distil-whisper-large-v3"},
    {0},
};

/* A size, alone or as whisper.cpp (base-q5_1) or Home Assistant (base-int8) quantise it. */
static bool find_whisper(const char *text, struct alias *alias)
{
    for (size_t i = 0; whisper_sizes[i].size; i++) {
        if (!text_starts(text, whisper_sizes[i].size))
            continue;
        const char *rest = text + strlen(whisper_sizes[i].size);
        if (!*rest)
            *alias = (struct alias){path_of("%s", whisper_sizes[i].repository),
                                    path_of("%s", whisper_sizes[i].spare)};
        else if (!strcmp(rest, "-q5_0") || !strcmp(rest, "-q5_1") || !strcmp(rest, "-q8_0"))
            alias->name = path_of("ggerganov/whisper.cpp/ggml-%s.bin", text);
        else if (strcmp(rest, "-int8") == 0)
            alias->name = path_of("rhasspy/faster-whisper-%s", text);
        else
            continue;
        return true;
    }
    return false;
}

/* Files are named after the full size, so turbo-q5_0 is large-v3-turbo-q5_0. */
static bool find_whisper_by_nickname(const char *text, struct alias *alias)
{
    if (text_starts(text, "turbo"))
        return find_whisper(path_of("large-v3-%s", text).text, alias);
    return text_starts(text, "large") &&
           find_whisper(path_of("large-v3%s", text + strlen("large")).text, alias);
}

/* LANGUAGE_REGION-SPEAKER-QUALITY */
static bool find_voice(const char *text, struct alias *alias)
{
    int language = (int)strspn(text, "abcdefghijklmnopqrstuvwxyz");
    if (language < 2 || language > 3 || text[language] != '_' || strpbrk(text, "/."))
        return false;
    int locale = language + 1 + (int)strspn(text + language + 1, "ABCDEFGHIJKLMNOPQRSTUVWXYZ");
    const char *quality = strrchr(text, '-');
    if (locale != language + 3 || text[locale] != '-' || quality <= text + locale + 1 ||
        (strcmp(quality, "-x_low") != 0 && strcmp(quality, "-low") != 0 &&
         strcmp(quality, "-medium") != 0 && strcmp(quality, "-high") != 0))
        return false;
    const char *speaker = text + locale + 1;
    alias->name = path_of("rhasspy/piper-voices/%.*s/%.*s/%.*s/%s/%s.onnx", language, text, locale,
                          text, (int)(quality - speaker), speaker, quality + 1, text);
    return true;
}

bool alias_find(const char *text, clinfer_source_kind kind, struct alias *alias)
{
    *alias->spare.text = '\0';
    return (kind_admits(kind, CLINFER_SOURCE_WHISPER) &&
            (find_whisper(text, alias) || find_whisper_by_nickname(text, alias))) ||
           (kind_admits(kind, CLINFER_SOURCE_VOICE) && find_voice(text, alias));
}
