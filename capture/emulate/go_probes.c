#include "capture/emulate/go_probes.h"

#include "base/memory.h"
#include "image/go/go_image.h"

uint64_t go_probes_base(const struct image *image)
{
    size_t count;
    const struct image_segment *segments = image_segments(image, &count);
    uint64_t lowest = UINT64_MAX;
    for (size_t i = 0; i < count; i++)
        if (segments[i].executable)
            lowest = LESSER(lowest, segments[i].address);
    return lowest;
}

struct go_probes go_probes_find(const struct image *image)
{
    const struct go_image *go = image ? image_go(image) : NULL;
    struct go_probes probes = {0};
    if (!go)
        return probes;
    const struct go_function *gogo = go_image_function_named(go, "gogo");
    const struct go_function *casgstatus = go_image_function_named(go, "runtime.casgstatus");
    const struct go_function *newproc1 = go_image_function_named(go, "runtime.newproc1");
    if (gogo && casgstatus && newproc1 && go_image_g_word(go, "goid", &probes.goid_offset) &&
        go_image_g_word(go, "m", &probes.m_offset)) {
        uint64_t base = go_probes_base(image);
        probes.gogo = gogo->start - base;
        probes.gogo_end = gogo->end - base;
        probes.casgstatus = casgstatus->start - base;
        probes.newproc1 = newproc1->start - base;
    }
    return probes;
}
