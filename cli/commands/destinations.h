/* The files that a recording's transcript is saved in. */
#pragma once

#include "cli/support/options.h"
#include "cli/support/transcript.h"

struct destinations {
    bool formats[TRANSCRIPT_FORMAT_COUNT];
    const char *folder;     /* or NULL */
    struct text_list names; /* none, or one for each recording, without the extension */
    bool overwrite;
    const char *const *recordings;
    size_t count;
};

bool destinations_exist(const struct destinations *destinations);
/* Makes the folder, and refuses what would fail or be overwritten after hours of work. */
int destinations_prepare(const struct destinations *destinations, const struct usage *usage);
/* Refuses a recording whose transcript would replace a file that has to stay. */
int destinations_check(const struct destinations *destinations, size_t recording);
/* Saves every format or none. The transcript of a recording that broke off replaces nothing. */
int destinations_save(const struct destinations *destinations, size_t recording,
                      const struct transcript *transcript, bool is_whole);
