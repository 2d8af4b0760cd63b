/* Listening, and what both protocols need to know of a connection. */
#pragma once

#include <pthread.h>
#include <stdbool.h>

/* Connections past the limit that are taken just long enough to be told so. */
#define SURPLUS_CONNECTIONS 64

struct listener {
    int socket; /* -1 when closed */
    bool loopback;
    char address[128]; /* HOST:PORT, with the port that the system chose for 0 */
};

/* Takes the port, so that a mistake shows before any model loads. `flag` is the option that sets
 * it, for the hint. Clients are turned away until listener_start. */
int listener_bind(struct listener *listener, const char *host, unsigned port, const char *flag);
/* The same for tcp://HOST:PORT. */
int listener_bind_uri(struct listener *listener, const char *uri);
int listener_start(const struct listener *listener);
/* Turns new clients away at once. */
void listener_stop(const struct listener *listener);
void listener_close(struct listener *listener);

/* Also true once the peer has closed only its sending side. Does not wait. */
bool peer_is_gone(int socket);
/* Waits for `changed`, or a tenth of a second, and says whether the peer of `socket` (or -1) is
 * still there. */
bool wait_beside_peer(pthread_cond_t *changed, pthread_mutex_t *lock, int socket);
/* Before closing a connection whose peer may still be sending. Closing at once would reset it, and
 * the peer would see that instead of the refusal it was sent. */
void peer_drain(int socket);
