#include "base/formats/gdb_link.h"

#include "base/files/file.h"
#include "base/memory.h"

#include <ctype.h>
#include <errno.h>
#include <poll.h>
#include <time.h>
#include <unistd.h>

enum {
    INTERRUPT = 3,
    READ_SIZE = 16384,
    REPEAT_BASE = 29,
};

static uint8_t checksum_of(const uint8_t *bytes, size_t size)
{
    uint8_t sum = 0;
    while (size--)
        sum += *bytes++;
    return sum;
}

bool gdb_link_send(struct gdb_link *link, const void *bytes, size_t size)
{
    struct buffer packet = {0};
    buffer_u8(&packet, '$');
    buffer_append(&packet, bytes, size);
    buffer_printf(&packet, "#%02x", checksum_of(bytes, size));
    bool is_sent = file_write_all(link->out, packet.bytes, packet.size);
    buffer_free(&packet);
    return is_sent;
}

static void drop(struct buffer *buffer, size_t size)
{
    buffer->size -= size;
    if (size)
        memmove(buffer->bytes, buffer->bytes + size, buffer->size);
}

/* Returns GDB_TIMEOUT if no whole packet has come yet. */
static enum gdb_arrival take_packet(struct gdb_link *link, struct buffer *packet)
{
    struct buffer *received = &link->received;
    size_t start = 0;
    while (start < received->size && received->bytes[start] != '$' &&
           received->bytes[start] != INTERRUPT)
        start++;
    drop(received, start);
    if (received->size && *received->bytes == INTERRUPT) {
        drop(received, 1);
        return GDB_INTERRUPT;
    }
    const uint8_t *body = received->size ? received->bytes + 1 : NULL;
    const uint8_t *end = body ? memchr(body, '#', received->size - 1) : NULL;
    if (!end || end + 3 > received->bytes + received->size)
        return received->size > GDB_MAX_PACKET ? GDB_GARBLED : GDB_TIMEOUT;
    if (strtoul((const char[]){(char)end[1], (char)end[2], 0}, NULL, 16) !=
        checksum_of(body, (size_t)(end - body)))
        return GDB_GARBLED;
    packet->size = 0;
    for (const uint8_t *at = body; at < end; at++) {
        if (*at != '*' || !packet->size || at + 1 == end)
            buffer_u8(packet, *at);
        else
            for (int count = *++at - REPEAT_BASE; count > 0; count--)
                buffer_u8(packet, packet->bytes[packet->size - 1]);
    }
    buffer_string(packet);
    drop(received, (size_t)(end + 3 - received->bytes));
    return link->is_silent || file_write_all(link->out, "+", 1) ? GDB_PACKET : GDB_CLOSED;
}

static enum gdb_arrival read_more(struct gdb_link *link, int milliseconds)
{
    int ready = poll(&(struct pollfd){link->in, .events = POLLIN}, 1, milliseconds);
    if (ready <= 0)
        return !ready || errno == EINTR ? GDB_TIMEOUT : GDB_CLOSED;
    ssize_t size = read(link->in, buffer_room(&link->received, READ_SIZE), READ_SIZE);
    link->received.size += size > 0 ? (size_t)size : 0;
    return size > 0 ? GDB_PACKET : GDB_CLOSED;
}

static int64_t now_in_milliseconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

enum gdb_arrival gdb_link_receive(struct gdb_link *link, struct buffer *packet, int milliseconds)
{
    int64_t deadline = now_in_milliseconds() + milliseconds;
    enum gdb_arrival arrival = take_packet(link, packet);
    for (int64_t left = milliseconds; arrival == GDB_TIMEOUT && (milliseconds < 0 || left >= 0);
         left = deadline - now_in_milliseconds() - 1) {
        if (read_more(link, milliseconds < 0 ? -1 : (int)left) == GDB_CLOSED)
            return GDB_CLOSED;
        arrival = take_packet(link, packet);
    }
    return arrival;
}

bool gdb_link_is_interrupted(struct gdb_link *link)
{
    return read_more(link, 0) == GDB_CLOSED ||
           (link->received.size && memchr(link->received.bytes, INTERRUPT, link->received.size));
}

void gdb_append_hex(struct buffer *out, const void *bytes, size_t size)
{
    for (const uint8_t *byte = bytes; size--; byte++) {
        buffer_u8(out, (uint8_t) "0123456789abcdef"[*byte >> 4]);
        buffer_u8(out, (uint8_t) "0123456789abcdef"[*byte & 15]);
    }
}

void gdb_read_hex(struct buffer *out, const char *text)
{
    for (; isxdigit((uint8_t)text[0]) && isxdigit((uint8_t)text[1]); text += 2)
        buffer_u8(out, (uint8_t)strtoul((const char[]){text[0], text[1], 0}, NULL, 16));
}

void gdb_append_binary(struct buffer *out, const void *bytes, size_t size)
{
    for (const uint8_t *byte = bytes; size--; byte++) {
        bool is_special = *byte && strchr("#$}*", *byte);
        if (is_special)
            buffer_u8(out, '}');
        buffer_u8(out, is_special ? *byte ^ 0x20 : *byte);
    }
}
