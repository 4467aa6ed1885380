/* libipt-peer RAW_TRACE ELF: runs libipt's block decoder and consumes nothing but the count of
 * instructions, which it prints. */
#include "config.h"

#ifdef HAVE_LIBIPT

#include "base/files/file.h"
#include "image/image.h"

#include <intel-pt.h>
#include <inttypes.h>
#include <stdio.h>

static uint64_t decode(struct pt_block_decoder *decoder)
{
    uint64_t instructions = 0;
    for (int status; (status = pt_blk_sync_forward(decoder)) != -pte_eos;)
        while (status >= 0) {
            struct pt_event event;
            struct pt_block block = {0};
            status = status & pts_event_pending ? pt_blk_event(decoder, &event, sizeof event)
                                                : pt_blk_next(decoder, &block, sizeof block);
            instructions += block.ninsn;
        }
    return instructions;
}

int main(int argc, char **argv)
{
    struct error error;
    struct mapped_file trace;
    struct image *elf = argc == 3 ? image_open(argv[2], &error) : NULL;
    if (!elf || !file_map(&trace, argv[1], &error))
        return 2;
    struct pt_config config;
    pt_config_init(&config);
    config.begin = (uint8_t *)trace.bytes;
    config.end = config.begin + trace.size;
    config.errata.bdm70 = 1;
    struct pt_block_decoder *decoder = pt_blk_alloc_decoder(&config);

    /* Its block cache only works with sections from a section cache. */
    struct pt_image_section_cache *cache = pt_iscache_alloc(NULL);
    size_t count;
    const struct image_segment *segments = image_segments(elf, &count);
    for (size_t i = 0; i < count; i++)
        pt_image_add_cached(pt_blk_get_image(decoder), cache,
                            pt_iscache_add_file(cache, argv[2], segments[i].offset,
                                                segments[i].size, segments[i].address),
                            NULL);
    printf("%" PRIu64 "\n", decode(decoder));
    pt_blk_free_decoder(decoder);
    pt_iscache_free(cache);
    image_close(elf);
    file_unmap(&trace);
    return 0;
}

#else

int main(void)
{
    return 2;
}

#endif
