#include "capture/target/code_copier.h"

#include "base/files/temporary.h"
#include "base/memory.h"
#include "image/go/marking.h"
#include "image/search/code_cache.h"

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    MAX_WAITING = 256 /* copies; each holds a descriptor */
};

struct copy {
    int descriptor;
    char *name;
    struct build_id key;
};

struct code_copier {
    pthread_t thread;
    bool has_thread;
    pthread_mutex_t lock;
    pthread_cond_t changed;
    VECTOR(struct copy) waiting; /* the first is being copied */
    bool closing;
    char *failure; /* the first since code_copier_settle */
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
    const char *leaf = strcmp(copy->name, VDSO_NAME) == 0 ? "vdso" : "elf";
    char *existing = xasprintf("%s/%s", entry, leaf);
    struct stat status = {0}, kept;
    fstat(copy->descriptor, &status);
    /* Of two files with one build ID, the larger has the symbols. */
    bool is_kept = stat(existing, &kept) == 0 && kept.st_size >= status.st_size;
    free(existing);
    if (is_kept)
        return true;
    char *place =
        xasprintf("%s/%s", copy->name + (copy->name[0] == '/'), build_id_text(&copy->key).text);
    char *path = xasprintf("%s/%s/%s", folder, place, leaf);
    char *target = xasprintf("../../%s", place);
    is_kept = copy_file(copy->descriptor, status.st_size, path);
    if (is_kept) {
        make_parents(entry);
        unlink(entry);
        is_kept = symlink(target, entry) == 0 || errno == EEXIST;
    }
    free(target);
    free(path);
    free(place);
    return is_kept;
}

/* Returns NULL, or a message for the caller to free. */
static char *try_copy(const struct copy *copy)
{
    char *folder = code_cache_folder(), *failure = NULL;
    char *entry = folder ? code_cache_entry(folder, &copy->key, "") : NULL;
    if (!entry)
        failure = xasprintf("cannot keep a copy of %s: HOME is not set", copy->name);
    else if (!copy_to_cache(copy, folder, entry))
        failure = xasprintf("cannot keep a copy of %s in %s: %m", copy->name, folder);
    free(entry);
    free(folder);
    return failure;
}

/* The same, and frees what `copy` holds. */
static char *perform(const struct copy *copy)
{
    char *failure = try_copy(copy);
    free(copy->name);
    close(copy->descriptor);
    return failure;
}

static void note_failure(struct code_copier *copier, char *failure)
{
    if (copier->failure)
        free(failure);
    else
        copier->failure = failure;
}

static void *run_copier(void *context)
{
    struct code_copier *copier = context;
    pthread_mutex_lock(&copier->lock);
    while (copier->waiting.count || !copier->closing) {
        if (!copier->waiting.count) {
            pthread_cond_wait(&copier->changed, &copier->lock);
            continue;
        }
        struct copy copy = copier->waiting.items[0];
        pthread_mutex_unlock(&copier->lock);
        char *failure = perform(&copy);
        pthread_mutex_lock(&copier->lock);
        note_failure(copier, failure);
        vector_remove(&copier->waiting, 0);
        pthread_cond_broadcast(&copier->changed);
    }
    pthread_mutex_unlock(&copier->lock);
    return NULL;
}

/* Returns with the lock held. */
static void wait_until_at_most(struct code_copier *copier, size_t count)
{
    pthread_mutex_lock(&copier->lock);
    while (copier->waiting.count > count)
        pthread_cond_wait(&copier->changed, &copier->lock);
}

/* The name becomes folders in the cache, and a process chooses the name of a memfd freely. */
static char *cache_name(const char *path)
{
    char *name = xstrdup(path);
    for (char *dots = name; (dots = strstr(dots, "/.."));)
        *++dots = '_';
    return name;
}

void code_copier_add(struct code_copier *copier, int descriptor, const char *path,
                     const struct build_id *key)
{
    struct copy copy = {descriptor, cache_name(path), *key};
    if (!copier->has_thread) {
        note_failure(copier, perform(&copy));
        return;
    }
    wait_until_at_most(copier, MAX_WAITING);
    vector_push(&copier->waiting, copy);
    pthread_cond_broadcast(&copier->changed);
    pthread_mutex_unlock(&copier->lock);
}

/* perf does not read PERF_BUILDID_DIR, so it needs a path that leads to the file. */
static char *link_to_marked(const struct copy *copy)
{
    char *given = code_cache_folder(), *folder = realpath(given, NULL);
    free(given);
    if (!folder)
        return NULL;
    char *target = code_cache_entry(folder, &copy->key, "/elf");
    char *link = xasprintf("%s" MARKING_LINK_FOLDER "%s%s", folder, build_id_text(&copy->key).text,
                           copy->name);
    make_parents(link);
    if (access(link, R_OK) != 0) {
        unlink(link);
        if (symlink(target, link) != 0 && errno != EEXIST) {
            free(link);
            link = NULL;
        }
    }
    free(target);
    free(folder);
    return link;
}

char *code_copier_keep_marked(int descriptor, const char *path, const struct build_id *key,
                              struct error *error)
{
    struct copy copy = {descriptor, cache_name(path), *key};
    char *failure = try_copy(&copy), *link = failure ? NULL : link_to_marked(&copy);
    if (!link) {
        error_format(error, "%s", failure ? failure : strerror(errno));
        error_add_hint(error, "marking needs the cache; PERF_BUILDID_DIR names another one");
    }
    free(failure);
    free(copy.name);
    return link;
}

void code_copier_wait(struct code_copier *copier)
{
    wait_until_at_most(copier, 0);
    pthread_mutex_unlock(&copier->lock);
}

void code_copier_note_failure(struct code_copier *copier, char *message)
{
    pthread_mutex_lock(&copier->lock);
    note_failure(copier, message);
    pthread_mutex_unlock(&copier->lock);
}

void code_copier_settle(struct code_copier *copier, struct warnings *warnings)
{
    wait_until_at_most(copier, 0);
    if (copier->failure)
        warnings_add(warnings,
                     "decoding needs the file: pass --image or --symfs if it moves; "
                     "PERF_BUILDID_DIR names another cache",
                     "%s", copier->failure);
    free(copier->failure);
    copier->failure = NULL;
    pthread_mutex_unlock(&copier->lock);
}

struct code_copier *code_copier_new(void)
{
    struct code_copier *copier = xcalloc(1, sizeof *copier);
    pthread_mutex_init(&copier->lock, NULL);
    pthread_cond_init(&copier->changed, NULL);
    /* The recorder blocks the signals that end a run, and waits for them. One that came to this
     * thread would kill it instead. */
    sigset_t all, earlier;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &earlier);
    copier->has_thread = pthread_create(&copier->thread, NULL, run_copier, copier) == 0;
    pthread_sigmask(SIG_SETMASK, &earlier, NULL);
    return copier;
}

void code_copier_free(struct code_copier *copier)
{
    pthread_mutex_lock(&copier->lock);
    copier->closing = true;
    pthread_cond_broadcast(&copier->changed);
    pthread_mutex_unlock(&copier->lock);
    if (copier->has_thread)
        pthread_join(copier->thread, NULL);
    vector_free(&copier->waiting);
    free(copier->failure);
    free(copier);
}
