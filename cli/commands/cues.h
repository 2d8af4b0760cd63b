/* The words of an SRT or WebVTT file, taken out to be translated and put back into the same cues.
 * Lines that continue a sentence are one utterance, even in several cues. */
#pragma once

#include "base/view.h"

struct cues {
    struct text_view file;
    bool is_vtt;
    struct cue_line *lines;
    size_t line_count, line_capacity;
    struct utterance {
        struct bytes text;
        size_t start;      /* in the file */
        size_t first, end; /* of the lines */
    } * utterances;
    size_t count, capacity;
};

/* `file` has LF line ends and is borrowed. */
bool cues_recognise(struct text_view file);
/* False when out of memory. Free it after that too. */
bool cues_read(struct text_view file, struct cues *cues);
void cues_free(struct cues *cues);
/* Appends the file, with one of `texts` spread over the lines of each utterance. */
void cues_write(const struct cues *cues, const struct text_view *texts, struct bytes *out);
