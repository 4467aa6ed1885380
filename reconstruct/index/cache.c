#include "reconstruct/index/cache.h"

#include "base/files/output.h"
#include "base/memory.h"
#include "base/text.h"

#include <dirent.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sys/stat.h>
#include <unistd.h>

#define DEFAULT_LEAST_RECORDING (UINT64_C(16) << 20)
#define DEFAULT_LIMIT (UINT64_C(2) << 30)

static uint64_t size_setting(const char *name, uint64_t fallback)
{
    const char *text = getenv(name);
    uint64_t size;
    return text && text_parse_size(text, &size) ? size : fallback;
}

void index_cache_open(struct index_cache *cache)
{
    const char *chosen = getenv("XDG_CACHE_HOME"), *home = getenv("HOME");
    *cache =
        (struct index_cache){NULL, size_setting("BACKTRAIL_INDEX_FROM", DEFAULT_LEAST_RECORDING),
                             size_setting("BACKTRAIL_INDEX_LIMIT", DEFAULT_LIMIT)};
    const char *folder = getenv("BACKTRAIL_INDEX_DIR");
    if (folder && folder[0] == '/')
        cache->folder = xstrdup(folder);
    else if (chosen && chosen[0] == '/')
        cache->folder = xasprintf("%s/backtrail/index", chosen);
    else if (home && home[0] == '/')
        cache->folder = xasprintf("%s/.cache/backtrail/index", home);
}

void index_cache_close(struct index_cache *cache)
{
    free(cache->folder);
}

static char *path_of(const struct index_cache *cache, uint64_t key)
{
    return xasprintf("%s/%016" PRIx64 ".index", cache->folder, key);
}

static bool is_private(const struct stat *status)
{
    return status->st_uid == geteuid() && !(status->st_mode & (S_IRWXG | S_IRWXO));
}

bool index_cache_map(const struct index_cache *cache, uint64_t key, struct mapped_file *file)
{
    char *path = path_of(cache, key);
    int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOFOLLOW);
    struct stat status;
    struct error error;
    bool is_mapped = descriptor >= 0 && fstat(descriptor, &status) == 0 &&
                     S_ISREG(status.st_mode) && is_private(&status) &&
                     file_map_scratch(file, descriptor, path, &error);
    if (is_mapped)
        futimens(descriptor, NULL); /* its time is that of its last use */
    if (descriptor >= 0)
        close(descriptor);
    free(path);
    return is_mapped;
}

/* Under sudo, HOME can still be another user's, who would be left with folders that are root's. So
 * a folder is made only inside one's own, or one that is open to all, as /tmp is. */
static bool make_folder(char *path)
{
    struct stat status;
    if (stat(path, &status) == 0)
        return status.st_uid == geteuid() || status.st_mode & S_ISVTX;
    char *slash = strrchr(path, '/');
    if (slash == path)
        return false;
    *slash = '\0';
    bool has_parent = make_folder(path);
    *slash = '/';
    return has_parent && (mkdir(path, 0700) == 0 || access(path, F_OK) == 0);
}

struct cached_file {
    char *name;
    uint64_t size;
    struct timespec used;
};

static int compare_uses(const void *a, const void *b)
{
    const struct timespec *left = &((const struct cached_file *)a)->used;
    const struct timespec *right = &((const struct cached_file *)b)->used;
    return left->tv_sec != right->tv_sec ? COMPARE(left->tv_sec, right->tv_sec)
                                         : COMPARE(left->tv_nsec, right->tv_nsec);
}

/* A run that was killed can have left a temporary file, which goes the same way. */
static void shrink_to(const char *path, uint64_t limit)
{
    DIR *folder = opendir(path);
    if (!folder)
        return;
    VECTOR(struct cached_file) files = {0};
    uint64_t total = 0;
    struct stat status;
    for (struct dirent *entry; (entry = readdir(folder));) {
        if ((!text_ends_with(entry->d_name, ".index") &&
             !text_starts_with(entry->d_name, ".backtrail-")) ||
            fstatat(dirfd(folder), entry->d_name, &status, AT_SYMLINK_NOFOLLOW) != 0)
            continue;
        vector_push(&files, (struct cached_file){xstrdup(entry->d_name), (uint64_t)status.st_size,
                                                 status.st_mtim});
        total += (uint64_t)status.st_size;
    }
    vector_sort(&files, compare_uses);
    VECTOR_EACH (file, &files) {
        if (total > limit && unlinkat(dirfd(folder), file->name, 0) == 0)
            total -= file->size;
        free(file->name);
    }
    vector_free(&files);
    closedir(folder);
}

void index_cache_add(const struct index_cache *cache, uint64_t key, const struct cursor *pieces,
                     size_t count)
{
    uint64_t size = 0;
    for (size_t i = 0; i < count; i++)
        size += pieces[i].left;
    struct stat status;
    if (size > cache->limit || !make_folder(cache->folder) || stat(cache->folder, &status) != 0 ||
        status.st_uid != geteuid())
        return;
    char *path = path_of(cache, key);
    unlink(path); /* whatever is there was of no use, and may be a link to elsewhere */
    shrink_to(cache->folder, cache->limit - size);
    struct error error;
    struct output *output = output_open(path, 0600, &error);
    for (size_t i = 0; output && i < count; i++)
        output_write(output, pieces[i].at, pieces[i].left);
    if (output)
        output_commit(output, &error);
    free(path);
}
