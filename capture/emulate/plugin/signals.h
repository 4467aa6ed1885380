/* Finds where a signal was delivered. QEMU does not say: the handler just starts to run. */
#ifndef CAPTURE_EMULATE_PLUGIN_SIGNALS_H
#define CAPTURE_EMULATE_PLUGIN_SIGNALS_H

#include "capture/emulate/plugin/guest.h"

enum {
    SIGNAL_SLOTS = 128
};

/* By signal: its handler and the one before, as a delivery can race with sigaction. */
extern uint64_t signal_handlers[SIGNAL_SLOTS][2];

/* Takes the arguments of a sigaction system call. */
void signals_set_action(uint64_t number, uint64_t action);

/* Whether the block at `address` is the handler of the signal that its first argument names. */
static inline bool signals_is_handler(uint64_t address, const uint64_t *registers,
                                      const struct register_layout *layout)
{
    const uint64_t *handlers = signal_handlers[registers[layout->arguments[0]] % SIGNAL_SLOTS];
    return handlers[0] == address || handlers[1] == address;
}

/* At such a block: if a signal led there, logs it and returns the frame that holds the interrupted
 * registers. Otherwise returns NULL. */
const uint64_t *signals_log_delivery(uint64_t handler, const uint64_t *registers);

#endif
