#include "export/stream.h"

#include "base/fatal.h"
#include "base/memory.h"
#include "export/protobuf.h"

#include <libdeflate.h>
#include <zlib.h>

enum {
    CHUNKS_FOR_EACH_WORKER = 4,
    COMPRESSION_LEVEL = 1,
    FLUSH_SIZE = 16,
    GZIP_FRAMING = 20, /* the header, the final block and the trailer */
    TRACE_PACKET = 1,
    PACKET_COMPRESSED_PACKETS = 50,
};

struct slot {
    struct buffer chunk, encoded;
    uint32_t checksum;
};

struct stream_queue {
    struct output *output;
    enum stream_encoding encoding;
    uLong checksum; /* of what was written, before compression */
    uint64_t size, file_size;
    struct work_queue *jobs;
    unsigned worker_count;
    struct encoder *encoders[]; /* by worker */
};

struct encoder {
    z_stream gzip;
    struct libdeflate_compressor *packets;
    struct buffer scratch;
};

static struct encoder *encoder_new(enum stream_encoding encoding)
{
    struct encoder *encoder = xcalloc(1, sizeof *encoder);
    if (encoding != STREAM_GZIP)
        encoder->packets = libdeflate_alloc_compressor(COMPRESSION_LEVEL);
    if (encoding == STREAM_GZIP
            ? deflateInit2(&encoder->gzip, COMPRESSION_LEVEL, Z_DEFLATED, -MAX_WBITS,
                           MAX_MEM_LEVEL - 1, Z_DEFAULT_STRATEGY) != Z_OK
            : !encoder->packets)
        fatal_out_of_memory();
    return encoder;
}

static void encoder_free(struct encoder *encoder)
{
    deflateEnd(&encoder->gzip);
    libdeflate_free_compressor(encoder->packets);
    buffer_free(&encoder->scratch);
    free(encoder);
}

/* Browsers read only the first member of a gzip file, so the chunks must make one deflate stream.
 * zlib can end a chunk without ending the stream, and the quicker libdeflate cannot. */
static void encode_gzip(z_stream *gzip, struct slot *slot)
{
    deflateReset(gzip);
    size_t bound = deflateBound(gzip, slot->chunk.size) + FLUSH_SIZE;
    gzip->next_in = slot->chunk.bytes;
    gzip->avail_in = (uInt)slot->chunk.size;
    gzip->next_out = buffer_room(&slot->encoded, bound);
    gzip->avail_out = (uInt)bound;
    deflate(gzip, Z_SYNC_FLUSH);
    slot->encoded.size = gzip->total_out;
    slot->checksum = libdeflate_crc32(0, slot->chunk.bytes, slot->chunk.size);
}

static void encode_packets(struct encoder *encoder, struct slot *slot)
{
    size_t bound = libdeflate_zlib_compress_bound(encoder->packets, slot->chunk.size);
    uint8_t *deflated = buffer_room(&encoder->scratch, bound);
    size_t size = libdeflate_zlib_compress(encoder->packets, slot->chunk.bytes, slot->chunk.size,
                                           deflated, bound);
    size_t packet = protobuf_begin(&slot->encoded, TRACE_PACKET);
    protobuf_bytes(&slot->encoded, PACKET_COMPRESSED_PACKETS, deflated, size);
    protobuf_end(&slot->encoded, packet);
}

static void encode(void *context, unsigned worker, void *job)
{
    struct stream_queue *queue = context;
    struct slot *slot = job;
    if (queue->encoding == STREAM_PLAIN)
        return;
    if (!queue->encoders[worker])
        queue->encoders[worker] = encoder_new(queue->encoding);
    slot->encoded.size = 0;
    if (queue->encoding == STREAM_GZIP)
        encode_gzip(&queue->encoders[worker]->gzip, slot);
    else
        encode_packets(queue->encoders[worker], slot);
}

static void write_slot(void *context, void *job)
{
    struct stream_queue *queue = context;
    struct slot *slot = job;
    const struct buffer *result = queue->encoding == STREAM_PLAIN ? &slot->chunk : &slot->encoded;
    output_write(queue->output, result->bytes, result->size);
    if (queue->encoding == STREAM_GZIP)
        queue->checksum = crc32_combine(queue->checksum, slot->checksum, (z_off_t)slot->chunk.size);
    queue->file_size += result->size;
    queue->size += slot->chunk.size;
    slot->chunk.size = 0;
}

void stream_open(struct stream *stream, struct output *output, enum stream_encoding encoding,
                 struct workers *workers)
{
    unsigned count = workers_count(workers);
    struct stream_queue *queue = xcalloc(1, sizeof *queue + count * sizeof *queue->encoders);
    *stream = (struct stream){.queue = queue};
    queue->output = output;
    queue->encoding = encoding;
    queue->worker_count = count;
    /* With nobody to hand it to, a chunk is best written while it is in the cache. */
    queue->jobs = work_queue_new(
        workers, (struct work){encode, write_slot, queue, count > 1 ? CHUNKS_FOR_EACH_WORKER : 1});
    if (encoding == STREAM_GZIP)
        output_write(output, (uint8_t[]){0x1f, 0x8b, Z_DEFLATED, 0, 0, 0, 0, 0, 0, 3}, 10);
}

void stream_flush(struct stream *stream)
{
    struct work_queue *jobs = stream->queue->jobs;
    if (!stream->chunk.size)
        return;
    struct slot *slot = work_queue_is_full(jobs) ? work_queue_take(jobs) : xcalloc(1, sizeof *slot);
    struct buffer emptied = slot->chunk;
    slot->chunk = stream->chunk;
    stream->chunk = emptied;
    work_queue_add(jobs, slot);
}

void stream_close(struct stream *stream)
{
    struct stream_queue *queue = stream->queue;
    stream_flush(stream);
    for (struct slot *slot; (slot = work_queue_take(queue->jobs)); free(slot)) {
        buffer_free(&slot->chunk);
        buffer_free(&slot->encoded);
    }
    work_queue_free(queue->jobs);
    if (queue->encoding == STREAM_GZIP) {
        buffer_u16(&stream->chunk, 0x0003); /* an empty final block */
        buffer_u32(&stream->chunk, (uint32_t)queue->checksum);
        buffer_u32(&stream->chunk, (uint32_t)queue->size);
        output_drain(queue->output, &stream->chunk);
    }
    stream->size = queue->file_size + (queue->encoding == STREAM_GZIP ? GZIP_FRAMING : 0);
    for (unsigned i = 0; i < queue->worker_count; i++)
        if (queue->encoders[i])
            encoder_free(queue->encoders[i]);
    buffer_free(&stream->chunk);
    free(queue);
}
