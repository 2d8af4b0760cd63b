/* Speaks a text as raw 16-bit samples, with a voice that is downloaded if need be.
 * cc speak.c $(pkg-config --cflags --libs clinfer-io)
 * ./a.out en_US-ljspeech-medium "Hello." | aplay -r 22050 -f S16_LE */
#include <clinfer/io.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* To cancel, return false. */
static bool show_progress(void *user, const clinfer_source_progress *progress)
{
    (void)user;
    if (progress->total)
        fprintf(stderr, "%3.0f%%\r", 100 * (double)progress->done / (double)progress->total);
    return true;
}

int main(int count, char **arguments)
{
    if (count != 3) {
        fprintf(stderr, "usage: %s VOICE TEXT\n", arguments[0]);
        return 2;
    }
    const char *text = arguments[2];
    clinfer_source_options source = {
        .size = sizeof source, .kind = CLINFER_SOURCE_VOICE, .on_progress = show_progress};

    char *path = NULL;
    clinfer_voice *voice = NULL;
    clinfer_utterance *utterance = NULL;
    clinfer_error error;
    int failed = clinfer_environment_apply(NULL, &error) ||
                 clinfer_source_resolve(arguments[1], &source, &path, &error) ||
                 clinfer_voice_load(path, NULL, &voice, &error) ||
                 clinfer_utterance_create(voice, text, strlen(text), NULL, &utterance, &error);
    while (!failed) {
        const clinfer_sentence *sentence;
        failed = clinfer_utterance_next(utterance, &sentence, &error) != CLINFER_OK;
        if (!sentence)
            break;
        fwrite(sentence->samples, sizeof *sentence->samples, sentence->sample_count, stdout);
    }
    if (failed)
        fprintf(stderr, "%s: %s\n", error.what, error.why);
    clinfer_utterance_free(utterance);
    clinfer_voice_free(voice);
    free(path);
    return failed;
}
