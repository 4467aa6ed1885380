/* Reads a Go trace into a timeline, finds a request in it, and draws it. Seed it with small ones of
 * each format, with tasks, coroutines, CPU samples and several generations. */
#include "decode/gotrace/reader.h"
#include "tests/fuzz/recording_input.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);
size_t LLVMFuzzerCustomMutator(uint8_t *bytes, size_t size, size_t capacity, unsigned seed);
size_t LLVMFuzzerMutate(uint8_t *bytes, size_t size, size_t capacity);

/* Steps over a batch. Gives its events, and in `length` the bytes from its length on. */
static struct cursor next_batch(struct cursor *file, struct cursor *length)
{
    while (cursor_u8(file) == GO_EVENT_GENERATION_END)
        continue;
    for (int i = 0; i < 3; i++)
        cursor_varint(file);
    *length = *file;
    return cursor_take(file, cursor_varint(file));
}

/* Most of the time it changes one batch and mends its length, or few inputs would be read. */
size_t LLVMFuzzerCustomMutator(uint8_t *bytes, size_t size, size_t capacity, unsigned seed)
{
    struct cursor rest = cursor_from(cursor_of(bytes, size), GO_TRACE_HEADER_SIZE), length, events;
    do
        events = next_batch(&rest, &length);
    while (!rest.overrun && rest.left && rand_r(&seed) % 4);
    if (rest.overrun || !events.left || rand_r(&seed) % 8 == 0)
        return LLVMFuzzerMutate(bytes, size, capacity);

    struct buffer batch = {0}, file = {0};
    buffer_append(&batch, events.at, events.left);
    buffer_zeros(&batch, 32);
    batch.size = LLVMFuzzerMutate(batch.bytes, events.left, batch.size);
    buffer_append(&file, bytes, size - length.left);
    buffer_varint(&file, batch.size);
    buffer_append(&file, batch.bytes, batch.size);
    buffer_append(&file, rest.at, rest.left);
    if (file.size <= capacity)
        memcpy(bytes, file.bytes, size = file.size);
    buffer_free(&batch);
    buffer_free(&file);
    return size;
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    if (!gotrace_has_magic(cursor_of(bytes, size)))
        return -1;
    read_recording(bytes, size, (struct input_options){0});
    return 0;
}
