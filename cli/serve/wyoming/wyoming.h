/* The Wyoming protocol of Home Assistant's voice pipeline, with a thread for each connection. */
#pragma once

#include "cli/serve/server.h"

/* Takes a connection that is waiting at the listening `socket`. */
void wyoming_accept(struct server *server, int socket);
