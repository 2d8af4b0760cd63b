/* Taking private names out of a text that is to be shared. */
#pragma once

#include "doctor/snapshot.h"

/* Appends `text` as valid UTF-8, with "~" for the home directory and anyone's under /home, and
 * USER and HOST for those names where they stand as words. */
void redact(const char *text, const struct identity *identity, struct bytes *out);

/* This machine's names. */
void identity_of_host(struct identity *identity);
void identity_free(struct identity *identity);
