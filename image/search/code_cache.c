#include "image/search/code_cache.h"

#include "base/memory.h"

#include <libdeflate.h>

uint64_t code_cache_checksum(struct cursor file)
{
    return (uint64_t)libdeflate_crc32(0, file.at, file.left) << 32 | (uint32_t)file.left;
}

struct build_id code_cache_checksum_key(uint64_t checksum)
{
    struct build_id key = {.size = sizeof checksum};
    memcpy(key.bytes, &checksum, sizeof checksum);
    return key;
}

char *code_cache_folder(void)
{
    const char *chosen = getenv("PERF_BUILDID_DIR"), *home = getenv("HOME");
    if (chosen && *chosen)
        return xstrdup(chosen);
    return home && *home ? xasprintf("%s/.debug", home) : NULL;
}

char *code_cache_entry(const char *folder, const struct build_id *key, const char *suffix)
{
    struct build_id_text hex = build_id_text(key);
    return xasprintf("%s/.build-id/%.2s/%s%s", folder, hex.text, hex.text + 2, suffix);
}
