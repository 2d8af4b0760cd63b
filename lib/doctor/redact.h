/* Taking private names out of a text that is to be shared. */
#pragma once

#include "base/bytes.h"

/* The names to take out. Zeroed, it knows none, and learns only what the texts give away. Each
 * list holds terminated strings, one after the other. */
struct identity {
    struct bytes homes, users, hosts; /* of the user who asks */
    struct bytes others;              /* users and groups */
    size_t learned;                   /* of those, from texts */
    bool is_of_host;
};

/* This machine's name, users and groups. */
void identity_of_host(struct identity *identity);
void identity_free(struct identity *identity);

/* Appends `text` as valid UTF-8, with "~" for the user's home, USER and HOST for those names, and
 * USER2, USER3 and so on for other people's. A name that a path gives away, as /home/NAME does, is
 * also taken out of the rest of this text and of later ones. With no `identity`, all names stay.
 * Running out of memory fails `out`. */
void redact(const char *text, struct identity *identity, struct bytes *out);

/* Whether it is a word of the system, which tells of nobody and which findings may depend on. */
bool redact_is_public(const char *word, size_t length);
