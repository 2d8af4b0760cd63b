/* Telling the full stop of an abbreviation from that of a sentence. */
#pragma once

#include "base/view.h"

/* Whether a sentence goes on after `word`, a full stop and a space, when `rest` follows and does
 * not start in lower case: "Dr. Smith", "Jan. 5", "3. Oktober". */
bool is_abbreviation(struct text_view word, struct text_view rest);
