/* clinfer-espeak VOICE [DATA_FOLDER]: reads lines of text, and prints a line for each of the
 * library's clauses: the number of bytes that it has read so far, a space and the IPA.
 *
 * Piper's voices were trained on what espeak_TextToPhonemes gives. The espeak-ng program prints
 * phonemes only after it has changed their tones and stresses for its own speech, so this program
 * asks the library, whose licence keeps it out of clinfer's process. */
#include <dlfcn.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#define LIBRARY "libespeak-ng.so.1"

enum {
    TEXT_IS_UTF8 = 1,
    PHONEMES_ARE_IPA = 2,
};

/* The layout of espeak_VOICE. */
struct voice_query {
    const char *name, *languages, *identifier;
    unsigned char gender, age, variant, padding;
    int score;
    void *spare;
};

/* Those that return a number return 0 for success. */
static struct {
    void (*set_path)(const char *folder);
    int (*initialize)(void **context);
    int (*set_voice_by_name)(const char *name);
    int (*set_voice_by_properties)(struct voice_query *query);
    const char *(*text_to_phonemes)(const void **text, int text_mode, int phoneme_mode);
} espeak;

static bool find(void *library, const char *name, void *function)
{
    void *symbol = dlsym(library, name);
    memcpy(function, &symbol, sizeof symbol);
    return symbol != NULL;
}

static bool open_library(void)
{
    void *library = dlopen(LIBRARY, RTLD_NOW);
    return library && find(library, "espeak_ng_InitializePath", &espeak.set_path) &&
           find(library, "espeak_ng_Initialize", &espeak.initialize) &&
           find(library, "espeak_ng_SetVoiceByName", &espeak.set_voice_by_name) &&
           find(library, "espeak_ng_SetVoiceByProperties", &espeak.set_voice_by_properties) &&
           find(library, "espeak_TextToPhonemes", &espeak.text_to_phonemes);
}

/* Some versions spell Chinese characters in pinyin, and then read that as English. */
static bool misreads_mandarin(void)
{
    const void *text = "\xe4\xbd\xa0"; /* ni3 */
    const char *phonemes = espeak.text_to_phonemes(&text, TEXT_IS_UTF8, PHONEMES_ARE_IPA);
    return phonemes && strstr(phonemes, "(en)");
}

static bool choose_voice(const char *name)
{
    if (espeak.set_voice_by_name(name) != 0 &&
        espeak.set_voice_by_properties(&(struct voice_query){.languages = name}) != 0)
        return false;
    bool is_mandarin = strcasecmp(name, "cmn") == 0 || strcasecmp(name, "zh") == 0 ||
                       strcasecmp(name, "zh-cmn") == 0;
    return !is_mandarin || !misreads_mandarin() || espeak.set_voice_by_name("cmn-latn-pinyin") == 0;
}

/* Returns what went wrong, or NULL. */
static const char *transcribe(const char *voice, const char *folder)
{
    if (!open_library())
        return LIBRARY " cannot be loaded; install the package espeak-ng";
    espeak.set_path(folder);
    if (espeak.initialize(NULL) != 0)
        return "its data cannot be read; install the package espeak-ng, or give --espeak-data";
    if (!choose_voice(voice))
        return "it has no such voice";
    char *line = NULL;
    for (size_t capacity = 0, done = 0, size; getline(&line, &capacity, stdin) > 0; done += size) {
        size = strlen(line);
        line[strcspn(line, "\n")] = '\0';
        for (const void *text = line; text;) {
            const char *phonemes = espeak.text_to_phonemes(&text, TEXT_IS_UTF8, PHONEMES_ARE_IPA);
            if (!phonemes || (text && !*(const char *)text))
                text = NULL;
            printf("%zu %s\n", done + (text ? (size_t)((const char *)text - line) : size),
                   phonemes ? phonemes : "");
        }
    }
    free(line);
    return fflush(stdout) == 0 ? NULL : "its phonemes cannot be written";
}

int main(int count, char **arguments)
{
    const char *problem = count == 2 || count == 3 ? transcribe(arguments[1], arguments[2])
                                                   : "this program is only for clinfer to start";
    if (problem)
        fprintf(stderr, "%s\n", problem);
    /* The library has a thread of its own, and nothing that is worth shutting down. */
    _exit(problem ? EXIT_FAILURE : EXIT_SUCCESS);
}
