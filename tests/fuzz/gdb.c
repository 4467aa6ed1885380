/* Plays GDB to a replay of a small MTB trace. Each line of the input is a packet; an input that
 * starts with "$" is sent as it is. */
#include "base/formats/gdb_link.h"
#include "base/memory.h"
#include "serve/gdb/server.h"
#include "tests/fuzz/recording_input.h"

#include <fcntl.h>

/* A vector table; at 0x10 a loop that calls 0x18; and at 0x1c a handler. */
static const uint32_t firmware[] = {0x20001000, 0x11,       0,          0x1d,
                                    0xf802f000, 0xbf00e7fc, 0x4770bf00, 0x4770bf00};
static const uint32_t records[] = {0x10, 0x19, 0x1a, 0x14,       0x14,       0x10, 0x10, 0x18,
                                   0x1b, 0x1c, 0x1e, 0xfffffff8, 0xfffffff9, 0x1a, 0x1a, 0x14,
                                   0x14, 0x11, 0x10, 0x18,       0x19,       0x1c};

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);

static const struct store *open_store(void)
{
    static struct store *store;
    static struct input_options options = {.protocol = "mtb"};
    if (store)
        return store;
    struct error error;
    options.path = xstrdup(memory_file_of(records, sizeof records).path);
    vector_push(&options.images, xasprintf("%s@0", memory_file_of(firmware, sizeof firmware).path));
    const struct recording *recording = recording_open(&options, &(struct warnings){0}, &error);
    if (!recording || !reconstruct(store = store_new(recording, &(struct store_options){0}, NULL),
                                   (struct progress_listener){0}, &error))
        abort();
    return store;
}

static bool read_time(const struct timeline *timeline, const char *text, uint64_t *time)
{
    (void)timeline;
    return text_parse_number(text, time);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    bool is_raw = size && *bytes == '$';
    struct memory_file requests = memory_file_of(bytes, is_raw ? size : 0);
    for (size_t start = 0, end; !is_raw && start < size; start = end + 1) {
        for (end = start; end < size && bytes[end] != '\n';)
            end++;
        gdb_link_send(&(struct gdb_link){.out = requests.descriptor}, bytes + start, end - start);
    }
    lseek(requests.descriptor, 0, SEEK_SET);
    struct error error;
    struct gdb_server server = {open_store(), &(struct view){0}, read_time};
    struct gdb_session *session = gdb_session_new(&server, &error);
    if (!session)
        abort();
    int nowhere = open("/dev/null", O_WRONLY);
    gdb_session_serve(session, requests.descriptor, nowhere);
    gdb_session_free(session);
    close(nowhere);
    close(requests.descriptor);
    return 0;
}
