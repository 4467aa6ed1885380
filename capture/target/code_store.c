#include "capture/target/code_store.h"

#include "base/file.h"
#include "base/map.h"
#include "base/memory.h"
#include "base/temporary.h"
#include "image/code_cache.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <unistd.h>

#define VDSO "[vdso]"

enum {
    MAX_REMEMBERED = 65536, /* files; a build server makes new ones for ever */
    MAX_WAITING = 256,      /* copies; each holds a descriptor */
};

struct identity {
    struct build_id key;
    uint64_t checksum; /* of a file with no build ID */
    bool has_build_id;
};

struct copy {
    int descriptor;
    char *name;
    struct build_id key;
};

struct code_store {
    enum code_keeping keeping;
    struct int_list roots;
    struct map known; /* a file or a build ID -> its place in `identities`, from 1 */
    VECTOR(struct identity) identities;
    struct perf_mapping vdso;
    bool saw_go;

    /* Copying has a thread of its own: the rings would overflow while a large file was copied. */
    pthread_t copier;
    bool has_copier;
    pthread_mutex_t lock;
    pthread_cond_t changed;
    VECTOR(struct copy) waiting; /* the first is being copied */
    bool closing;
    char *failure; /* the first since code_store_settle */
};

static void make_parents(char *path)
{
    for (char *slash = path; (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        mkdir(path, 0700);
        *slash = '/';
    }
}

static bool copy_file(int from, off_t size, char *path)
{
    make_parents(path);
    char *temporary = xasprintf("%s.XXXXXX", path);
    int to = temporary_file(temporary);
    off_t done = 0;
    while (to >= 0 && done < size && sendfile(to, from, &done, (size_t)(size - done)) > 0)
        continue;
    bool copied = to >= 0 && close(to) == 0 && done == size && rename(temporary, path) == 0;
    int failure = errno;
    if (to >= 0)
        (copied ? temporary_keep : temporary_remove)(temporary);
    free(temporary);
    errno = failure;
    return copied;
}

/* As perf lays it out: FOLDER/usr/bin/ls/ID/elf, and the entry a link to that folder. */
static bool copy_to_cache(const struct copy *copy, const char *folder, char *entry)
{
    const char *leaf = strcmp(copy->name, VDSO) == 0 ? "vdso" : "elf";
    char *existing = xasprintf("%s/%s", entry, leaf);
    struct stat status = {0}, kept;
    fstat(copy->descriptor, &status);
    /* Of two files with one build ID, the larger has the symbols. */
    bool is_kept = stat(existing, &kept) == 0 && kept.st_size >= status.st_size;
    free(existing);
    if (is_kept)
        return true;
    struct buffer place = {0};
    buffer_printf(&place, "%s/", copy->name + (copy->name[0] == '/'));
    for (size_t i = 0; i < copy->key.size; i++)
        buffer_printf(&place, "%02x", copy->key.bytes[i]);
    char *path = xasprintf("%s/%s/%s", folder, buffer_string(&place), leaf);
    char *target = xasprintf("../../%s", buffer_string(&place));
    is_kept = copy_file(copy->descriptor, status.st_size, path);
    if (is_kept) {
        make_parents(entry);
        unlink(entry);
        is_kept = symlink(target, entry) == 0 || errno == EEXIST;
    }
    free(target);
    free(path);
    buffer_free(&place);
    return is_kept;
}

/* Frees what `copy` holds. Returns NULL, or a message for the caller to free. */
static char *perform(const struct copy *copy)
{
    char *folder = code_cache_folder(), *entry = code_cache_entry(&copy->key), *failure = NULL;
    if (!folder || !entry)
        failure = xasprintf("cannot keep a copy of %s: HOME is not set", copy->name);
    else if (!copy_to_cache(copy, folder, entry))
        failure = xasprintf("cannot keep a copy of %s in %s: %m", copy->name, folder);
    free(entry);
    free(folder);
    free(copy->name);
    close(copy->descriptor);
    return failure;
}

static void note_failure(struct code_store *store, char *failure)
{
    if (store->failure)
        free(failure);
    else
        store->failure = failure;
}

static void *run_copier(void *context)
{
    struct code_store *store = context;
    pthread_mutex_lock(&store->lock);
    while (store->waiting.count || !store->closing) {
        if (!store->waiting.count) {
            pthread_cond_wait(&store->changed, &store->lock);
            continue;
        }
        struct copy copy = store->waiting.items[0];
        pthread_mutex_unlock(&store->lock);
        char *failure = perform(&copy);
        pthread_mutex_lock(&store->lock);
        note_failure(store, failure);
        vector_remove(&store->waiting, 0);
        pthread_cond_broadcast(&store->changed);
    }
    pthread_mutex_unlock(&store->lock);
    return NULL;
}

/* Returns with the lock held. */
static void wait_until_at_most(struct code_store *store, size_t count)
{
    pthread_mutex_lock(&store->lock);
    while (store->waiting.count > count)
        pthread_cond_wait(&store->changed, &store->lock);
}

static void start_copy(struct code_store *store, struct copy copy)
{
    if (!store->has_copier) {
        note_failure(store, perform(&copy));
        return;
    }
    wait_until_at_most(store, MAX_WAITING);
    vector_push(&store->waiting, copy);
    pthread_cond_broadcast(&store->changed);
    pthread_mutex_unlock(&store->lock);
}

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

/* The name becomes folders in the cache, and a process chooses the name of a memfd freely. */
static char *cache_name(const char *path)
{
    char *name = xstrdup(path);
    for (char *dots = name; (dots = strstr(dots, "/.."));)
        *++dots = '_';
    return name;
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
    store->saw_go |= image_section(elf->image, ".go.buildinfo", &address).left != 0;
    if (store->keeping == KEEP_ALL_CODE || (store->keeping == KEEP_HIDDEN_CODE && is_hidden)) {
        start_copy(store, (struct copy){elf->descriptor, cache_name(path), identity.key});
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
    if (strcmp(mapping->path, VDSO) != 0)
        return;
    code_store_identify_bytes(store, cursor_of((void *)(uintptr_t)mapping->start, mapping->size),
                              mapping);
    store->vdso = *mapping;
    store->vdso.path = VDSO;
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
    if (strcmp(mapping->path, VDSO) == 0) {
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
        pthread_mutex_lock(&store->lock);
        note_failure(store, xasprintf("cannot keep a copy of %s: process %d ended too soon, or "
                                      "hides it from us",
                                      mapping->path, pid));
        pthread_mutex_unlock(&store->lock);
    }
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

void code_store_settle(struct code_store *store, struct warnings *warnings)
{
    wait_until_at_most(store, 0);
    if (store->failure)
        warnings_add(warnings,
                     "decoding needs the file: pass --image or --symfs if it moves; "
                     "PERF_BUILDID_DIR names another cache",
                     "%s", store->failure);
    free(store->failure);
    store->failure = NULL;
    pthread_mutex_unlock(&store->lock);
}

struct code_store *code_store_new(enum code_keeping keeping)
{
    struct code_store *store = xcalloc(1, sizeof *store);
    store->keeping = keeping;
    pthread_mutex_init(&store->lock, NULL);
    pthread_cond_init(&store->changed, NULL);
    store->has_copier = pthread_create(&store->copier, NULL, run_copier, store) == 0;
    return store;
}

void code_store_free(struct code_store *store)
{
    if (!store)
        return;
    pthread_mutex_lock(&store->lock);
    store->closing = true;
    pthread_cond_broadcast(&store->changed);
    pthread_mutex_unlock(&store->lock);
    if (store->has_copier)
        pthread_join(store->copier, NULL);
    VECTOR_EACH (root, &store->roots.ids)
        close(*root);
    vector_free(&store->roots.ids);
    vector_free(&store->identities);
    vector_free(&store->waiting);
    map_free(&store->known);
    free(store->failure);
    free(store);
}
