#include "base/buffer.h"

#include <stdarg.h>
#include <stdio.h>

void buffer_zeros(struct buffer *buffer, size_t count)
{
    memset(buffer_room(buffer, count), 0, count);
    buffer->size += count;
}

void buffer_align(struct buffer *buffer, size_t alignment)
{
    buffer_zeros(buffer, (alignment - buffer->size % alignment) % alignment);
}

void buffer_printf(struct buffer *buffer, const char *format, ...)
{
    for (size_t room = 256;;) {
        va_list arguments;
        va_start(arguments, format);
        int length = vsnprintf((char *)buffer_room(buffer, room), room, format, arguments);
        va_end(arguments);
        if (length < 0)
            return;
        if ((size_t)length < room) {
            buffer->size += (size_t)length;
            return;
        }
        room = (size_t)length + 1;
    }
}

char *buffer_string(struct buffer *buffer)
{
    *buffer_room(buffer, 1) = '\0';
    return (char *)buffer->bytes;
}

void buffer_free(struct buffer *buffer)
{
    free(buffer->bytes);
    *buffer = (struct buffer){0};
}
