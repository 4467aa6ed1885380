#include "base/files/temporary.h"
#include "base/memory.h"
#include "base/text.h"
#include "decode/pack/pack.h"

#include <errno.h>
#include <fcntl.h>
#include <ini.h>
#include <inttypes.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    MAX_MANIFEST_SIZE = 1 << 20,
    MAX_FOLDER_DEPTH = 16,
    MAX_UNPACKED_FILES = 4096,
};

#define AT(field) offsetof(struct input_options, field)

const struct pack_setting pack_settings[] = {
    {"core", AT(core)},
    {"address-filter", AT(address_filter)},
    {"write-pointer", AT(write_pointer)},
    {"protocol", AT(protocol)},
    {"fault", AT(fault)},
    {"trigger", AT(trigger)},
    {"task-watch", AT(task_watch)},
    {0},
};

struct pack_reader {
    struct input_storage *storage;
    const char *name;
    struct unpacked *unpacked;
    uint64_t version;
    struct map addresses; /* by an image's number: the address as text */
    unsigned unpacked_files;
};

static const char *keep_text(struct pack *pack, const char *text)
{
    return string_table_text(&pack->texts, string_table_intern(&pack->texts, text));
}

/* Keys that it does not know are for later versions to add. */
static int read_setting(void *context, const char *section, const char *key, const char *value)
{
    struct pack_reader *reader = context;
    struct pack *pack = reader->storage->pack;
    struct input_options *options = &reader->unpacked->options;
    uint64_t number;
    if (strcmp(section, "addresses") == 0 && text_parse_number(key, &number))
        map_set_pointer(&reader->addresses, number, 0, keep_text(pack, value));
    else if (strcmp(key, "version") == 0)
        return text_parse_number(value, &reader->version);
    else if (strcmp(key, "clock-hz") == 0)
        return text_parse_number(value, &pack->clock_hz);
    else if (strcmp(key, "emulated") == 0)
        options->is_emulated = true;
    else if (strcmp(key, "cut") == 0)
        options->is_cut = true;
    for (const struct pack_setting *setting = pack_settings; setting->key; setting++) {
        const char **text = (const char **)((char *)options + setting->offset);
        if (strcmp(key, setting->key) == 0 && !*text)
            *text = keep_text(pack, value);
    }
    return true;
}

static bool report_damage(const struct pack_reader *reader, const char *what, struct error *error)
{
    error_format(error, "%s is a damaged pack: %s", reader->name, what);
    return error_hint(error, "make it again with 'backtrail pack'");
}

static bool read_manifest(struct pack_reader *reader, struct error *error)
{
    struct cursor bytes = {0};
    VECTOR_EACH (member, &reader->storage->pack->tar.members)
        if (strcmp(member->name, PACK_MANIFEST) == 0)
            bytes = member->bytes;
    if (!bytes.left) {
        error_format(error, "%s is an archive, but not a pack", reader->name);
        return error_hint(error, "unpack it first; if 'perf archive' made it, pass it to --symfs");
    }
    if (bytes.left > MAX_MANIFEST_SIZE)
        return report_damage(reader, PACK_MANIFEST " is larger than 1 MiB", error);
    char *text = xstrndup((const char *)bytes.at, bytes.left);
    int bad_line = ini_parse_string(text, read_setting, reader);
    free(text);
    if (reader->version > PACK_VERSION) {
        error_format(error,
                     "%s is a pack of version %" PRIu64 ", and this backtrail reads up to %d",
                     reader->name, reader->version, PACK_VERSION);
        return error_hint(error, "use a newer backtrail");
    }
    return (!bad_line && reader->version) || report_damage(reader, "bad " PACK_MANIFEST, error);
}

bool pack_name_is_safe(const char *name)
{
    for (unsigned depth = 0; depth < MAX_FOLDER_DEPTH; depth++) {
        size_t length = strcspn(name, "/");
        if (length <= 2 && strspn(name, ".") == length)
            return false;
        if (!name[length])
            return true;
        name += length + 1;
    }
    return false;
}

static bool make_folder(struct unpacked *unpacked, struct error *error)
{
    if (unpacked->folder)
        return true;
    char *folder = xasprintf("%s/backtrail-XXXXXX", file_scratch_folder());
    if (temporary_folder(folder)) {
        unpacked->folder = folder;
        return true;
    }
    file_scratch_failed(error);
    free(folder);
    return false;
}

/* The folder is new and only ever gets folders and regular files, so no path leads out of it. */
static const char *unpack_file(struct pack_reader *reader, const struct named_bytes *member,
                               struct error *error)
{
    if (++reader->unpacked_files > MAX_UNPACKED_FILES) {
        report_damage(reader, "its snapshot has more than 4,096 files", error);
        return NULL;
    }
    if (!make_folder(reader->unpacked, error))
        return NULL;
    char *path = xasprintf("%s/%s", reader->unpacked->folder, member->name);
    for (char *slash = path + strlen(reader->unpacked->folder); (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        mkdir(path, 0700);
        *slash = '/';
    }
    int descriptor = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    bool good = descriptor >= 0 && file_write_all(descriptor, member->bytes.at, member->bytes.left);
    if (!good && (errno == EEXIST || errno == ENOTDIR || errno == ENAMETOOLONG))
        report_damage(reader, "the names of its files clash, or are too long", error);
    else if (!good)
        file_scratch_failed(error);
    if (descriptor >= 0)
        close(descriptor);
    const char *kept = good ? keep_text(reader->storage->pack, path) : NULL;
    free(path);
    return kept;
}

/* images/NUMBER/NAME */
static bool add_image(struct pack_reader *reader, const struct named_bytes *member,
                      struct error *error)
{
    uint64_t number = strtoull(member->name + strlen("images/"), NULL, 10), address;
    const char *text = map_get_pointer(&reader->addresses, number, 0);
    if (text && !text_parse_number(text, &address))
        return report_damage(reader, "an image has a bad address", error);
    return storage_add_image(reader->storage, file_base_name(member->name), member->bytes,
                             text ? &address : NULL, error);
}

/* etm/NUMBER.ini is a file that --etm named, and etm/NUMBER.txt a list that it gave. */
static bool add_registers(struct pack_reader *reader, const struct named_bytes *member,
                          struct error *error)
{
    const char *argument;
    if (text_ends_with(member->name, ".ini")) {
        argument = unpack_file(reader, member, error);
    } else {
        char *list = xstrndup(member->bytes.left ? (const char *)member->bytes.at : "",
                              LESSER(member->bytes.left, MAX_MANIFEST_SIZE));
        bool is_list = strchr(list, '=') && !strchr(list, '/');
        argument = is_list ? keep_text(reader->storage->pack, list) : NULL;
        if (!is_list)
            report_damage(reader, "bad trace unit registers", error);
        free(list);
    }
    if (argument)
        vector_push(&reader->unpacked->options.etm, argument);
    return argument;
}

static bool add_member(struct pack_reader *reader, const struct named_bytes *member,
                       struct error *error)
{
    if (!pack_name_is_safe(member->name))
        return report_damage(reader, "the name of a file leads outside it, or is more than 16 deep",
                             error);
    if (text_starts_with(member->name, "recording/"))
        storage_add_file(reader->storage, member->name + strlen("recording/"), member->bytes);
    else if (text_starts_with(member->name, "images/"))
        return add_image(reader, member, error);
    else if (text_starts_with(member->name, "etm/"))
        return add_registers(reader, member, error);
    else if (text_starts_with(member->name, "snapshot/")) {
        const char *path = unpack_file(reader, member, error);
        if (path && !reader->unpacked->is_snapshot)
            reader->unpacked->options.path = path;
        reader->unpacked->is_snapshot = true;
        return path;
    }
    return true;
}

bool pack_open(struct input_storage *storage, const char *name, const struct input_options *options,
               struct unpacked *unpacked, struct error *error)
{
    *unpacked = (struct unpacked){.options = *options};
    memset(&unpacked->options.etm, 0, sizeof unpacked->options.etm);
    struct pack *pack = storage->pack = xcalloc(1, sizeof *pack);
    struct pack_reader reader = {.storage = storage, .name = name, .unpacked = unpacked};
    bool good = tar_read(&pack->tar, name, storage_file(storage, STORAGE_MAIN_FILE), error) &&
                read_manifest(&reader, error);
    storage_forget_files(storage);
    VECTOR_EACH (member, &pack->tar.members)
        good = good && add_member(&reader, member, error);
    map_free(&reader.addresses);
    if (!good)
        return false;
    VECTOR_EACH (argument, &options->etm)
        vector_push(&unpacked->options.etm, *argument);
    if (!options->clock_hz)
        unpacked->options.clock_hz = pack->clock_hz;
    code_files_use_pack(storage->code, &pack->tar);
    return storage->files.count || unpacked->is_snapshot ||
           report_damage(&reader, "it holds no recording", error);
}

void pack_remove_unpacked(struct unpacked *unpacked)
{
    if (unpacked->folder)
        temporary_remove(unpacked->folder);
    free(unpacked->folder);
    vector_free(&unpacked->options.etm);
}

void pack_free(struct pack *pack)
{
    if (!pack)
        return;
    tar_free(&pack->tar);
    string_table_free(&pack->texts);
    free(pack);
}
