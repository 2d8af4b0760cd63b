/* From windows whose voices have speakers to turns, and from those to words. */
#pragma once

#include "model/speakers/voices.h"

#include <clinfer/speakers.h>

/* Zeroed means empty. */
struct turns {
    clinfer_speaker_turn *items;
    size_t *latest; /* for each: which, of it and those before, ends last */
    size_t count, capacity, speakers;
};

/* Both return false when out of memory. `samples` is the recording's length. */
bool turns_find(const struct voices *voices, size_t samples, struct turns *turns);
bool turns_label(const struct turns *turns, const clinfer_word *words, size_t count,
                 size_t *speakers);
void turns_free(struct turns *turns);
