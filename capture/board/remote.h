/* A Cortex-M core behind a GDB server. The first failure sticks, and turns every later call into
 * one that does nothing: make a whole sequence of calls, then check once. */
#ifndef CAPTURE_BOARD_REMOTE_H
#define CAPTURE_BOARD_REMOTE_H

#include "base/formats/gdb_link.h"
#include "image/cortex_m.h"

enum {
    REMOTE_SP = 13,
    REMOTE_LR,
    REMOTE_PC,
};

struct remote {
    struct gdb_link link;
    const char *name; /* for messages */
    struct buffer reply;
    size_t read_size;
    bool has_failed;
    bool is_lost; /* the failure was the server's, and not a register's */
    struct error failure;
};

/* Takes over the socket, and leaves the core halted. Call remote_close even if it fails. */
void remote_open(struct remote *remote, int socket, const char *name);
void remote_close(struct remote *remote);

/* Sends a packet, and returns the reply, which lasts until the next. "" after a failure. */
const char *remote_ask(struct remote *remote, const char *format, ...) PRINTF_LIKE(2);
/* Runs a command of the server's own. Returns whether it took it. */
bool remote_monitor(struct remote *remote, const char *command);

/* Appends memory to `out`. Memory that cannot be read gives false, and is no failure. */
bool remote_try_read(struct remote *remote, uint32_t address, size_t size, struct buffer *out);
/* These make one access of 32 bits, as registers need. */
bool remote_try_word(struct remote *remote, uint32_t address, uint32_t *value);
uint32_t remote_get(struct remote *remote, uint32_t address);
void remote_put(struct remote *remote, uint32_t address, uint32_t value);
uint32_t remote_register(struct remote *remote, unsigned number);

/* The exception that the core is in; 0 for none. */
unsigned remote_exception(struct remote *remote);
struct fault_registers remote_fault_registers(struct remote *remote);

/* `how` is a packet with no prompt reply: "c" to run, or "s" for one instruction. */
void remote_resume(struct remote *remote, const char *how);
/* Whether the core stopped within that time; `reply` then says why. True after a failure too. */
bool remote_has_stopped(struct remote *remote, int milliseconds);
/* Asks for a stop, which remote_has_stopped then reports. */
void remote_interrupt(struct remote *remote);
/* Asks for one, and waits for it. */
void remote_halt(struct remote *remote);

/* Copies the failure, if there was one. */
bool remote_is_sound(const struct remote *remote, struct error *error);

#endif
