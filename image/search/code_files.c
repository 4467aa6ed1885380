#include "base/files/fingerprint.h"
#include "base/hash.h"
#include "base/memory.h"
#include "base/text.h"
#include "image/image_private.h"
#include "image/jit/jit_file.h"
#include "image/search/code_cache.h"
#include "image/search/code_search.h"

#include <inttypes.h>
#include <libdeflate.h>
#include <stdio.h>
#include <sys/utsname.h>

struct code_files *code_files_new(const char *symfs)
{
    struct code_files *files = xcalloc(1, sizeof *files);
    files->symfs = xstrdup(symfs ? symfs : "");
    if (symfs)
        vector_push(&files->caches, xasprintf("%s/.debug", symfs));
    char *cache = code_cache_folder();
    if (cache)
        vector_push(&files->caches, cache);
    return files;
}

void code_files_free(struct code_files *files)
{
    if (!files)
        return;
    VECTOR_EACH (each, &files->list) {
        struct code_file *file = *each;
        image_close(file->owned);
        file_unmap(&file->kallsyms);
        pthread_mutex_destroy(&file->lock);
        free(file->problem);
        free(file);
    }
    VECTOR_EACH (image, &files->adopted)
        image_close(*image);
    VECTOR_EACH (cache, &files->caches)
        free(*cache);
    vector_free(&files->caches);
    vector_free(&files->members);
    vector_free(&files->adopted);
    vector_free(&files->stand_ins);
    vector_free(&files->expected);
    vector_free(&files->list);
    string_table_free(&files->member_names);
    string_table_free(&files->paths);
    string_table_free(&files->keys);
    tar_free(&files->archive);
    spool_free(&files->running_kallsyms);
    free(files->symfs);
    free(files);
}

/* Packs and perf's archives both end their names in KEY/PIECE. Old archives end in KEY alone. */
static void index_members(struct code_files *files, const struct tar *tar)
{
    VECTOR_EACH (member, &tar->members) {
        const char *last = file_base_name(member->name), *key = last - (last > member->name);
        while (key > member->name && key[-1] != '/')
            key--;
        bool is_old = strlen(last) >= 16 && !last[strspn(last, "0123456789abcdef")];
        char *name = is_old ? xasprintf("%s/elf", last) : xstrdup(key);
        uint32_t number = string_table_intern(&files->member_names, name);
        vector_cover(&files->members, number);
        files->members.items[number] = member->bytes;
        free(name);
    }
}

void code_files_use_pack(struct code_files *files, const struct tar *pack)
{
    files->is_pack = true;
    index_members(files, pack);
}

bool code_files_use_archive(struct code_files *files, const char *path, struct error *error)
{
    struct mapped_file file;
    if (!file_map(&file, path, error))
        return false;
    bool good = tar_read(&files->archive, path, cursor_of(file.bytes, file.size), error);
    if (good)
        index_members(files, &files->archive);
    file_unmap(&file);
    return good;
}

struct build_id_text archive_key(const struct build_id *id, const char *name)
{
    struct build_id_text key = build_id_text(id);
    if (!id->size)
        snprintf(key.text, sizeof key.text, "path-%016" PRIx64, hash_bytes(name, strlen(name)));
    return key;
}

struct cursor archived_piece(const struct code_files *files, const char *key, const char *piece)
{
    char *name = xasprintf("%s/%s", key, piece);
    uint32_t number = string_table_find(&files->member_names, name);
    free(name);
    return number ? files->members.items[number] : (struct cursor){0};
}

void code_files_use_kcore(struct code_files *files, struct cursor kcore, struct cursor kallsyms)
{
    files->kcore = kcore;
    files->kallsyms = kallsyms;
}

void code_files_adopt(struct code_files *files, struct image *image)
{
    image_set_debug_finder(image, search_debug_file, files);
    vector_push(&files->adopted, image);
}

void code_files_add_stand_in(struct code_files *files, const struct image *image)
{
    vector_push(&files->stand_ins, image);
}

void code_files_describe_host(struct code_files *files, const char *host_name,
                              const char *kernel_release, bool needs_bytes)
{
    struct utsname host;
    files->needs_bytes = needs_bytes;
    files->is_this_host = host_name && kernel_release && uname(&host) == 0 &&
                          strcmp(host.nodename, host_name) == 0 &&
                          strcmp(host.release, kernel_release) == 0;
}

bool code_files_are_of_this_host(const struct code_files *files)
{
    return files->is_this_host;
}

struct cursor code_files_archived(const struct code_files *files, const char *key,
                                  const char *piece)
{
    return archived_piece(files, key, piece);
}

void code_files_expect(struct code_files *files, const char *path, const struct build_id *id)
{
    uint32_t number = string_table_intern(&files->paths, path);
    vector_cover(&files->expected, number);
    files->expected.items[number] = *id;
}

struct code_file *code_files_add(struct code_files *files, const char *path,
                                 const struct build_id *id)
{
    uint32_t path_number = string_table_intern(&files->paths, path);
    if (!id->size && path_number < files->expected.count)
        id = &files->expected.items[path_number];
    char key[64];
    snprintf(key, sizeof key, "%u %s", path_number, build_id_text(id).text);
    uint32_t number = string_table_intern(&files->keys, key);
    if (number > files->list.count) {
        struct code_file *file = xcalloc(1, sizeof *file);
        file->files = files;
        file->path = string_table_text(&files->paths, path_number);
        if (!build_id_equal(id, &file->id))
            file->id = *id;
        pthread_mutex_init(&file->lock, NULL);
        vector_push(&files->list, file);
    }
    return files->list.items[number - 1];
}

struct code_file *code_files_add_kernel(struct code_files *files, const char *path,
                                        const struct build_id *id, uint64_t symbol_address)
{
    bool is_main = text_starts_with(path, KERNEL_CODE_NAME);
    struct code_file *file = code_files_add(files, is_main ? KERNEL_CODE_NAME : path, id);
    file->is_kernel = true;
    if (is_main && !files->kernel) {
        uint32_t symbol = string_table_intern(&files->paths, path + strlen(KERNEL_CODE_NAME));
        files->kernel = file;
        files->kernel_symbol = string_table_text(&files->paths, symbol);
        files->kernel_symbol_address = symbol_address;
    }
    return file;
}

bool has_same_id(const struct code_file *file, const struct image *image)
{
    if (!file->id.is_checksum)
        return file->id.size && build_id_equal(&file->id, &image->build_id);
    /* The size is part of the checksum, and costs nothing to compare. */
    if (memcmp(file->id.bytes, &image->file.left, sizeof(uint32_t)) != 0)
        return false;
    struct build_id key = code_cache_checksum_key(code_cache_checksum(image->file));
    return build_id_equal(&file->id, &key);
}

const char *id_kind(const struct code_file *file)
{
    return file->id.is_checksum ? "checksum" : "build ID";
}

static bool has_same_name(const struct code_file *file, const struct image *image)
{
    const char *name = file_base_name(image_path(image)), *recorded = file_base_name(file->path);
    if (file == file->files->kernel)
        return text_starts_with(name, "vmlinux");
    return text_starts_with(recorded, name) &&
           (!recorded[strlen(name)] || strcmp(recorded + strlen(name), " (deleted)") == 0);
}

const struct image *find_stand_in(const struct code_file *file)
{
    const struct image *namesake = NULL;
    VECTOR_EACH (image, &file->files->stand_ins) {
        if (has_same_id(file, *image))
            return *image;
        if (has_same_name(file, *image))
            namesake = *image;
    }
    return namesake;
}

void code_files_check_stand_ins(const struct code_files *files, struct warnings *warnings)
{
    VECTOR_EACH (image, &files->stand_ins) {
        const struct code_file *user = NULL;
        VECTOR_EACH (file, &files->list)
            if (has_same_id(*file, *image) || (!user && has_same_name(*file, *image)))
                user = *file;
        if (!user)
            warnings_add(warnings,
                         "'backtrail info' lists them; FILE@ADDRESS places a file by hand",
                         "%s is not used: no mapping has its build ID or name", image_path(*image));
        else if (user->id.size && !has_same_id(user, *image))
            warnings_add(warnings, "pass the very build that was recorded",
                         "%s is the wrong binary, and is not used: %s had %s %s",
                         image_path(*image), user->path, id_kind(user),
                         build_id_text(&user->id).text);
    }
}

struct code_file *const *code_files_all(const struct code_files *files, size_t *count)
{
    *count = files->list.count;
    return files->list.items;
}

const char *code_file_name(const struct code_file *file)
{
    return file->path;
}

const struct build_id *code_file_build_id(const struct code_file *file)
{
    return &file->id;
}

bool code_file_has_content(const struct code_file *file)
{
    if (file->is_kernel || file->id.size || text_starts_with(file->path, "[vdso"))
        return true;
    return file->path[0] != '[' && !jit_is_anonymous(file->path) && !jit_is_dump(file->path);
}

bool code_file_is_module(const struct code_file *file)
{
    return file->is_kernel && file != file->files->kernel;
}

bool code_file_is_searched(struct code_file *file)
{
    pthread_mutex_lock(&file->lock);
    bool is_searched = file->is_searched;
    pthread_mutex_unlock(&file->lock);
    return is_searched;
}

/* The running kernel's symbols and vDSO come from no file. */
static void add_result(struct fingerprint *fingerprint, const struct found_code *found)
{
    const struct image *image = found->image;
    fingerprint_add_text(fingerprint, image ? image->path : found->problem);
    fingerprint_add_number(fingerprint, found->bias);
    if (!image)
        return;
    fingerprint_add(fingerprint, image->build_id.bytes, image->build_id.size);
    fingerprint_add_number(fingerprint,
                           libdeflate_crc32(0, image->kallsyms.at, image->kallsyms.left));
}

static void search(struct code_file *file)
{
    struct fingerprint fingerprint;
    fingerprint_begin(&fingerprint);
    if (!code_file_has_content(file))
        file->problem = xstrdup(NO_FILE_PROBLEM);
    else if (file->is_kernel)
        search_kernel_code(file);
    else
        search_user_code(file);
    fingerprint_end(&fingerprint);
    if (file->owned)
        image_set_debug_finder(file->owned, search_debug_file, file->files);
    file->found.problem = file->found.image ? NULL : file->problem;
    add_result(&fingerprint, &file->found);
    file->found.fingerprint = fingerprint.hash;
    file->is_searched = true;
}

const struct found_code *code_file_open(struct code_file *file)
{
    pthread_mutex_lock(&file->lock);
    if (!file->is_searched)
        search(file);
    pthread_mutex_unlock(&file->lock);
    return &file->found;
}

static void list_piece(const char *key, const char *piece, struct cursor bytes,
                       void (*add)(void *context, const char *name, struct cursor bytes),
                       void *context)
{
    char *name = xasprintf("code/%s/%s", key, piece);
    if (bytes.left)
        add(context, name, bytes);
    free(name);
}

void code_image_list_for_pack(const struct image *image,
                              void (*add)(void *context, const char *name, struct cursor bytes),
                              void *context)
{
    const struct image *debug = image_debug_file(image);
    if (debug)
        list_piece(debug_file_key(image).text, "debug", image_file(debug), add, context);
}

bool code_file_list_for_pack(struct code_file *file,
                             void (*add)(void *context, const char *name, struct cursor bytes),
                             void *context)
{
    const struct image *image = code_file_open(file)->image;
    /* An image that the user gave, a module's share of the kernel and kcore_dir are packed apart.
     */
    if (!file->owned || (image->kallsyms.left && image->kallsyms.at == file->files->kallsyms.at))
        return false;
    struct build_id_text key = archive_key(&file->id, file->path);
    list_piece(key.text, image->kallsyms.left ? "kcore" : "elf", image->file, add, context);
    list_piece(key.text, "kallsyms", image->kallsyms, add, context);
    code_image_list_for_pack(image, add, context);
    return true;
}
