#include "capture/target/code_store.h"

#include "base/files/file.h"
#include "base/map.h"
#include "base/memory.h"
#include "capture/target/code_copier.h"
#include "capture/target/procfs.h"
#include "image/mark/mark.h"
#include "image/search/code_cache.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    MAX_REMEMBERED = 65536 /* files; a build server makes new ones for ever */
};

struct identity {
    struct build_id key;
    uint64_t checksum; /* of a file with no build ID */
    bool has_build_id;
};

struct code_store {
    enum code_keeping keeping;
    struct int_list roots;
    struct map known; /* a file or a build ID -> its place in `identities`, from 1 */
    VECTOR(struct identity) identities;
    struct perf_mapping vdso;
    bool saw_go;
    char *unmarked_go;
    struct code_copier *copier;
};

static void apply(const struct identity *identity, struct perf_mapping *mapping)
{
    if (identity->has_build_id) {
        mapping->build_id = identity->key;
        return;
    }
    mapping->major = CODE_CACHE_CHECKSUM_MAJOR;
    mapping->minor = 0;
    mapping->inode = identity->checksum;
}

/* A library is linked to be loaded anywhere, and asks for no interpreter. */
static bool is_program(const struct image *image)
{
    size_t count;
    const struct image_segment *segments = image_segments(image, &count);
    return image_has_section(image, ".interp") || (count && segments[0].address);
}

static struct identity take_in(struct code_store *store, struct mapped_elf *elf, const char *path,
                               bool is_hidden)
{
    struct identity identity = {.key = *image_build_id(elf->image)};
    identity.has_build_id = identity.key.size != 0;
    if (!identity.has_build_id) {
        identity.checksum = code_cache_checksum(image_file(elf->image));
        identity.key = code_cache_checksum_key(identity.checksum);
    }
    uint64_t address;
    bool is_go = image_section(elf->image, ".go.buildinfo", &address).left != 0;
    store->saw_go |= is_go;
    if (is_go && !store->unmarked_go && !mark_is_present(elf->image) && is_program(elf->image))
        store->unmarked_go = xstrdup(path);
    if (store->keeping == KEEP_ALL_CODE || (store->keeping == KEEP_HIDDEN_CODE && is_hidden)) {
        code_copier_add(store->copier, elf->descriptor, path, &identity.key);
        elf->descriptor = -1;
    }
    return identity;
}

void code_store_identify_bytes(struct code_store *store, struct cursor bytes,
                               struct perf_mapping *mapping)
{
    int descriptor = memfd_create("code", MFD_CLOEXEC);
    if (descriptor >= 0)
        file_write_all(descriptor, bytes.at, bytes.left);
    struct mapped_elf elf;
    if (!mapped_elf_adopt(&elf, descriptor))
        return;
    struct identity identity = take_in(store, &elf, mapping->path, true);
    apply(&identity, mapping);
    mapped_elf_close(&elf);
}

static void find_own_vdso(void *context, struct process_change *change)
{
    struct code_store *store = context;
    struct perf_mapping *mapping = &change->mapping;
    if (strcmp(mapping->path, VDSO_NAME) != 0)
        return;
    code_store_identify_bytes(store, cursor_of((void *)(uintptr_t)mapping->start, mapping->size),
                              mapping);
    store->vdso = *mapping;
    store->vdso.path = VDSO_NAME;
}

static void identify_vdso(struct code_store *store, struct perf_mapping *mapping)
{
    /* That of a 32-bit process is other code than ours. */
    if (mapping->start <= UINT32_MAX)
        return;
    if (!store->vdso.size)
        procfs_each_mapping(getpid(), find_own_vdso, store);
    mapping->build_id = store->vdso.build_id;
    mapping->major = store->vdso.major;
    mapping->inode = store->vdso.inode;
}

static void remember(struct code_store *store, const uint64_t *key, struct identity identity)
{
    if (store->identities.count == MAX_REMEMBERED) {
        map_free(&store->known);
        store->identities.count = 0;
    }
    vector_push(&store->identities, identity);
    map_set(&store->known, key[0], key[1], store->identities.count);
}

static void identify_file(struct code_store *store, struct mapped_elf *elf, uint64_t *key,
                          struct perf_mapping *mapping)
{
    struct stat status = {0}, by_path;
    fstat(elf->descriptor, &status);
    if (!mapping->build_id.size) {
        key[0] = status.st_ino ^ (uint64_t)status.st_dev << 40;
        key[1] = (uint64_t)status.st_ctim.tv_sec << 30 | (uint64_t)status.st_ctim.tv_nsec;
    }
    if (!map_get(&store->known, key[0], key[1])) {
        bool is_hidden = stat(mapping->path, &by_path) != 0 || by_path.st_dev != status.st_dev ||
                         by_path.st_ino != status.st_ino;
        remember(store, key, take_in(store, elf, mapping->path, is_hidden));
    }
    apply(&store->identities.items[map_get(&store->known, key[0], key[1]) - 1], mapping);
}

void code_store_identify(struct code_store *store, int32_t pid, struct perf_mapping *mapping)
{
    if (strcmp(mapping->path, VDSO_NAME) == 0) {
        identify_vdso(store, mapping);
        return;
    }
    uint64_t key[2];
    memcpy(key, mapping->build_id.bytes, sizeof key);
    if (mapping->build_id.size && map_get(&store->known, key[0], key[1]))
        return;
    struct mapped_elf elf;
    if (mapped_elf_open(&elf, pid, mapping, &store->roots)) {
        identify_file(store, &elf, key, mapping);
        mapped_elf_close(&elf);
    } else if (mapping->build_id.size && store->keeping != KEEP_NO_CODE) {
        code_copier_note_failure(store->copier,
                                 xasprintf("cannot keep a copy of %s: process %d ended too soon, "
                                           "or hides it from us",
                                           mapping->path, pid));
    }
}

void code_store_identify_open(struct code_store *store, struct mapped_elf *elf,
                              struct perf_mapping *mapping)
{
    struct identity identity = take_in(store, elf, mapping->path, true);
    apply(&identity, mapping);
    code_copier_wait(store->copier);
}

void code_store_hold_root(struct code_store *store, int32_t pid)
{
    char path[32];
    snprintf(path, sizeof path, "/proc/%d/root", pid);
    int descriptor = open(path, O_PATH | O_CLOEXEC);
    if (descriptor >= 0)
        vector_push(&store->roots.ids, descriptor);
}

bool code_store_saw_go(const struct code_store *store)
{
    return store->saw_go;
}

const char *code_store_unmarked_go(const struct code_store *store)
{
    return store->unmarked_go;
}

void code_store_settle(struct code_store *store, struct warnings *warnings)
{
    code_copier_settle(store->copier, warnings);
}

struct code_store *code_store_new(enum code_keeping keeping)
{
    struct code_store *store = xcalloc(1, sizeof *store);
    store->keeping = keeping;
    store->copier = code_copier_new();
    return store;
}

void code_store_free(struct code_store *store)
{
    if (!store)
        return;
    code_copier_free(store->copier);
    VECTOR_EACH (root, &store->roots.ids)
        close(*root);
    vector_free(&store->roots.ids);
    vector_free(&store->identities);
    map_free(&store->known);
    free(store->unmarked_go);
    free(store);
}
