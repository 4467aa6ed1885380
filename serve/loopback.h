/* A listening socket that only this machine can reach. */
#ifndef SERVE_LOOPBACK_H
#define SERVE_LOOPBACK_H

#include "base/error.h"

#include <stdint.h>

/* With `*port` 0 it takes a free one, and sets that. Returns the socket, or -1. */
int loopback_listen(uint16_t *port, struct error *error);

#endif
