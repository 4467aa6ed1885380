#include "capture/board/remote.h"

#include "base/files/file.h"
#include "base/memory.h"
#include "capture/system/clock.h"

#include <stdarg.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>

#define ICSR (CORTEX_M_PRIVATE_BUS + 0xed04)

enum {
    REPLY_SECONDS = 10,
    LEAST_READ = 128,
    MOST_READ = 1024,
};

static void fail(struct remote *remote, enum gdb_arrival arrival)
{
    if (remote->has_failed)
        return;
    remote->has_failed = remote->is_lost = true;
    if (arrival == GDB_TIMEOUT)
        error_format(&remote->failure, "%s did not answer within %d seconds", remote->name,
                     REPLY_SECONDS);
    else
        error_format(&remote->failure,
                     arrival == GDB_CLOSED ? "%s hung up" : "%s does not speak GDB's protocol",
                     remote->name);
    error_add_hint(&remote->failure,
                   "look at the server's own log; check that this is its GDB port, and "
                   "that no debugger is attached");
}

/* A server can send text for the console at any time, and does so to show that it is alive. */
static enum gdb_arrival receive(struct remote *remote, int milliseconds)
{
    uint64_t deadline = clock_nanoseconds(CLOCK_MONOTONIC) / 1000000 + (uint64_t)milliseconds;
    for (;;) {
        enum gdb_arrival arrival = gdb_link_receive(&remote->link, &remote->reply, milliseconds);
        const char *text = buffer_string(&remote->reply);
        if (arrival != GDB_INTERRUPT && (arrival != GDB_PACKET || text[0] != 'O' || text[1] == 'K'))
            return arrival;
        uint64_t now = clock_nanoseconds(CLOCK_MONOTONIC) / 1000000;
        if (now >= deadline)
            return GDB_TIMEOUT;
        milliseconds = (int)(deadline - now);
    }
}

const char *remote_ask(struct remote *remote, const char *format, ...)
{
    char packet[256];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(packet, sizeof packet, format, arguments);
    va_end(arguments);
    enum gdb_arrival arrival = GDB_CLOSED;
    if (!remote->has_failed && gdb_link_send(&remote->link, packet, strlen(packet)))
        arrival = receive(remote, REPLY_SECONDS * 1000);
    if (arrival == GDB_PACKET)
        return buffer_string(&remote->reply);
    fail(remote, arrival);
    return "";
}

void remote_open(struct remote *remote, int socket, const char *name)
{
    *remote = (struct remote){{socket, .out = socket}, .name = name};
    file_write_all(socket, "+", 1);
    const char *size = strstr(remote_ask(remote, "qSupported"), "PacketSize=");
    uint64_t room = size ? strtoull(size + strlen("PacketSize="), NULL, 16) / 4 / 4 * 4 : 0;
    remote->read_size = LESSER(GREATER(room, LEAST_READ), MOST_READ);
    remote_ask(remote, "?");
}

void remote_close(struct remote *remote)
{
    close(remote->link.in);
    buffer_free(&remote->link.received);
    buffer_free(&remote->reply);
}

bool remote_monitor(struct remote *remote, const char *command)
{
    struct buffer hex = {0};
    gdb_append_hex(&hex, command, strlen(command));
    const char *reply = remote_ask(remote, "qRcmd,%s", buffer_string(&hex));
    buffer_free(&hex);
    return *reply && !(*reply == 'E' && strlen(reply) == 3);
}

bool remote_try_read(struct remote *remote, uint32_t address, size_t size, struct buffer *out)
{
    for (size_t end = out->size + size; out->size < end;) {
        size_t before = out->size, wanted = LESSER(end - before, remote->read_size);
        const char *reply = remote_ask(remote, "m%x,%zx", address, wanted);
        if (!*reply || strlen(reply) % 2 || strlen(reply) > 2 * wanted)
            return false;
        gdb_read_hex(out, reply);
        if (out->size == before)
            return false;
        address += (uint32_t)(out->size - before);
    }
    return true;
}

bool remote_try_word(struct remote *remote, uint32_t address, uint32_t *value)
{
    struct buffer word = {0};
    bool is_read = remote_try_read(remote, address, sizeof *value, &word);
    *value = is_read ? cursor_u32(&(struct cursor){word.bytes, .left = word.size}) : 0;
    buffer_free(&word);
    return is_read;
}

static void refuse(struct remote *remote, const char *verb, uint32_t address)
{
    if (remote->has_failed)
        return;
    remote->has_failed = true;
    error_format(&remote->failure, "%s cannot %s the register at 0x%08x", remote->name, verb,
                 address);
    error_add_hint(&remote->failure,
                   "that part may lack power or a clock: name the chip with --chip");
}

uint32_t remote_get(struct remote *remote, uint32_t address)
{
    uint32_t value;
    if (!remote_try_word(remote, address, &value))
        refuse(remote, "read", address);
    return value;
}

void remote_put(struct remote *remote, uint32_t address, uint32_t value)
{
    if (strcmp(remote_ask(remote, "M%x,4:%08x", address, __builtin_bswap32(value)), "OK") != 0)
        refuse(remote, "write", address);
}

/* Every server begins its registers with r0 to r15, but not all give one alone. */
uint32_t remote_register(struct remote *remote, unsigned number)
{
    struct buffer bytes = {0};
    gdb_read_hex(&bytes, remote_ask(remote, "g"));
    struct cursor word = cursor_from(cursor_of(bytes.bytes, bytes.size), 4 * (uint64_t)number);
    uint32_t value = cursor_u32(&word);
    buffer_free(&bytes);
    return value;
}

unsigned remote_exception(struct remote *remote)
{
    return remote_get(remote, ICSR) % CORTEX_M_EXCEPTIONS;
}

struct fault_registers remote_fault_registers(struct remote *remote)
{
    struct fault_registers registers;
    remote_try_word(remote, CORTEX_M_PRIVATE_BUS + CORTEX_M_CFSR, &registers.cfsr);
    remote_try_word(remote, CORTEX_M_PRIVATE_BUS + CORTEX_M_HFSR, &registers.hfsr);
    remote_try_word(remote, CORTEX_M_PRIVATE_BUS + CORTEX_M_MMFAR, &registers.mmfar);
    remote_try_word(remote, CORTEX_M_PRIVATE_BUS + CORTEX_M_BFAR, &registers.bfar);
    return registers;
}

void remote_resume(struct remote *remote, const char *how)
{
    if (!remote->has_failed && !gdb_link_send(&remote->link, how, strlen(how)))
        fail(remote, GDB_CLOSED);
}

bool remote_has_stopped(struct remote *remote, int milliseconds)
{
    enum gdb_arrival arrival = remote->has_failed ? GDB_CLOSED : receive(remote, milliseconds);
    if (arrival != GDB_PACKET && arrival != GDB_TIMEOUT)
        fail(remote, arrival);
    return arrival != GDB_TIMEOUT;
}

void remote_interrupt(struct remote *remote)
{
    if (!remote->has_failed && !file_write_all(remote->link.out, "\3", 1))
        fail(remote, GDB_CLOSED);
}

void remote_halt(struct remote *remote)
{
    remote_interrupt(remote);
    if (!remote_has_stopped(remote, REPLY_SECONDS * 1000))
        fail(remote, GDB_TIMEOUT);
}

bool remote_is_sound(const struct remote *remote, struct error *error)
{
    if (remote->has_failed)
        *error = remote->failure;
    return !remote->has_failed;
}
