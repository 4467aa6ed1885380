#include "capture/emulate/plugin/signals.h"

#include "capture/emulate/plugin/log.h"

#include <signal.h>

uint64_t signal_handlers[SIGNAL_SLOTS][2];

void signals_set_action(uint64_t number, uint64_t action)
{
    enum {
        DEFAULT_OR_IGNORE = 1
    };
    uint64_t handler;
    if (!action || number >= SIGNAL_SLOTS || !guest_read(&handler, action, sizeof handler) ||
        handler <= DEFAULT_OR_IGNORE || handler == signal_handlers[number][0])
        return;
    signal_handlers[number][1] = signal_handlers[number][0];
    signal_handlers[number][0] = handler;
}

/* The signal frame at the stack pointer, or NULL if the registers are not as a delivery leaves
 * them. x86 passes the context's address. arm64 chains a frame record above the frame. */
static const uint64_t *frame_at(const uint64_t *registers, const struct register_layout *layout)
{
    enum {
        SMALLEST_ARM64_FRAME = 4096,
        LARGEST_ARM64_FRAME = 128 * 1024
    };
    uint64_t sp = registers[layout->sp];
    const uint64_t *frame = guest_pointer(sp);
    if (!guest.is_arm64)
        return registers[layout->arguments[2]] == sp + 8 ? frame : NULL;
    uint64_t fp = registers[layout->fp], record[2];
    if (fp - sp < SMALLEST_ARM64_FRAME || fp - sp > LARGEST_ARM64_FRAME ||
        !guest_read(record, fp, sizeof record))
        return NULL;
    const struct register_layout *saved = &guest.machine.interrupted;
    return record[0] == frame[saved->fp] && record[1] == frame[saved->link] ? frame : NULL;
}

const uint64_t *signals_log_delivery(uint64_t handler, const uint64_t *registers)
{
    static _Thread_local const uint64_t *last_frame;
    const struct register_layout *saved = &guest.machine.interrupted;
    const uint64_t *frame = frame_at(registers, &guest.machine.running);
    if (!frame)
        return NULL;
    uint64_t number = registers[guest.machine.running.arguments[0]];
    /* Several signals can be delivered before any handler runs. The first one interrupted us. */
    for (const uint64_t *outer;
         signals_is_handler(frame[saved->pc], frame, saved) && (outer = frame_at(frame, saved));
         frame = outer)
        number = frame[saved->arguments[0]];

    struct note_signal *signal = log_reserve(sizeof *signal);
    if (signal) {
        signal->address = frame[saved->pc];
        signal->handler = handler;
        signal->is_fault = number == SIGSEGV || number == SIGBUS || number == SIGFPE ||
                           number == SIGILL || number == SIGTRAP;
        signal->is_same_frame = frame == last_frame;
        log_commit(&signal->note, NOTE_SIGNAL, log_clock());
    }
    last_frame = frame;
    return frame;
}
