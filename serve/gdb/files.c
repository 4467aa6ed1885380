/* Tells GDB which files the process had and where, and serves them: the very ones that were
 * decoded, even from a pack. It opens nothing by a name that GDB gives. */
#include "base/files/file.h"
#include "base/memory.h"
#include "decode/storage.h"
#include "serve/gdb/session.h"

#include <inttypes.h>

enum {
    MAX_READ = 65536,
    STAT_SIZE = 64,
};

static bool is_library(const char *name)
{
    return *name == '[' || strstr(file_base_name(name), ".so");
}

static void add_file(struct gdb_session *session, struct loaded_file file)
{
    VECTOR_EACH (known, &session->files)
        if (known->image == file.image && known->bias == file.bias)
            return;
    if (!image_is_elf(image_file(file.image)))
        return;
    vector_push(&session->files, file);
    if (is_library(session->files.items->name) && !is_library(file.name)) {
        *vector_last(&session->files) = *session->files.items;
        *session->files.items = file;
    }
}

static void add_mapping(void *context, const struct mapping *mapping)
{
    struct mapped_code code = mapping_code(mapping);
    if (code.image && !code.is_piece)
        add_file(context,
                 (struct loaded_file){code.image, code.name ? code.name : image_path(code.image),
                                      code.bias});
}

void session_find_files(struct gdb_session *session)
{
    address_space_each(
        recording_space(session->timeline->recording, session->replay.pid, session->now.code_time),
        add_mapping, session);
}

void xml_append(struct buffer *out, const char *text)
{
    for (; *text; text++)
        if (strchr("<>&'\"", *text))
            buffer_printf(out, "&#%d;", *text);
        else
            buffer_u8(out, (uint8_t)*text < ' ' ? '?' : (uint8_t)*text);
}

void session_append_libraries(const struct gdb_session *session, struct buffer *out)
{
    buffer_text(out, "<library-list-svr4 version='1.0'>");
    for (size_t i = 1; i < session->files.count; i++) {
        const struct loaded_file *file = &session->files.items[i];
        uint64_t dynamic;
        if (*file->name != '/' || !image_section(file->image, ".dynamic", &dynamic).left)
            continue;
        buffer_text(out, "<library name='");
        xml_append(out, file->name);
        buffer_printf(out, "' lmid='0x0' lm='0x%zx' l_addr='0x%" PRIx64 "' l_ld='0x%" PRIx64 "'/>",
                      i, file->bias, file->bias + dynamic);
    }
    buffer_text(out, "</library-list-svr4>");
}

static void open_file(struct gdb_session *session, const char *hex)
{
    struct buffer name = {0};
    gdb_read_hex(&name, hex);
    const char *wanted = buffer_string(&name);
    size_t number = 0;
    /* GDB only asks for a name that begins with a slash, so every name was given one. */
    for (size_t i = 0; i < session->files.count && !number; i++)
        if (strcmp(session->files.items[i].name + (*session->files.items[i].name == '/'),
                   wanted + (*wanted == '/')) == 0)
            number = i + 1;
    buffer_printf(&session->reply, number ? "F%zx" : "F-1,2", number);
    buffer_free(&name);
}

void session_serve_file(struct gdb_session *session, const char *request)
{
    struct buffer *reply = &session->reply;
    char *rest = strchrnul(request, ':');
    const char *arguments = rest + (*rest == ':');
    uint64_t number = strtoull(arguments, &rest, 16) - 1;
    struct cursor bytes = number < session->files.count
                              ? image_file(session->files.items[number].image)
                              : (struct cursor){0};
    if (text_starts_with(request, "open:")) {
        open_file(session, arguments);
    } else if (text_starts_with(request, "pread:") && *rest) {
        uint64_t size = strtoull(rest + 1, &rest, 16);
        bytes = cursor_from(bytes, strtoull(rest + (*rest == ','), NULL, 16));
        size = LESSER(LESSER(size, bytes.left), MAX_READ);
        buffer_printf(reply, "F%" PRIx64 ";", size);
        gdb_append_binary(reply, bytes.at, size);
    } else if (text_starts_with(request, "fstat:")) {
        /* Big-endian: a regular file that can be read, and its size. */
        uint8_t status[STAT_SIZE] = {[10] = 0x81, 0x24};
        uint64_t size = __builtin_bswap64(bytes.left);
        memcpy(status + 28, &size, sizeof size);
        buffer_printf(reply, "F%x;", STAT_SIZE);
        gdb_append_binary(reply, status, sizeof status);
    } else if (text_starts_with(request, "close:") || text_starts_with(request, "setfs:")) {
        buffer_text(reply, "F0");
    }
}
