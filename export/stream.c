#include "export/stream.h"

#include "base/fatal.h"
#include "base/memory.h"
#include "export/protobuf.h"

#include <libdeflate.h>
#include <zlib.h>

enum {
    CHUNKS_FOR_EACH_WORKER = 4,
    COMPRESSION_LEVEL = 1,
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
    struct libdeflate_compressor *compressor;
    struct buffer scratch;
};

static struct encoder *encoder_new(void)
{
    struct encoder *encoder = xcalloc(1, sizeof *encoder);
    encoder->compressor = libdeflate_alloc_compressor(COMPRESSION_LEVEL);
    if (!encoder->compressor)
        fatal_out_of_memory();
    return encoder;
}

static void encoder_free(struct encoder *encoder)
{
    libdeflate_free_compressor(encoder->compressor);
    buffer_free(&encoder->scratch);
    free(encoder);
}

/* Browsers read only the first member of a gzip file, so the chunks must make one deflate stream.
 * libdeflate marks its last block final, and only inflating finds that block. This clears the
 * mark, and pads to a byte with an empty stored block. */
static void leave_stream_open(struct buffer *deflated, struct buffer *scratch, size_t plain_size)
{
    z_stream inflater = {.next_in = deflated->bytes,
                         .avail_in = (uInt)deflated->size,
                         .next_out = buffer_room(scratch, plain_size + 1),
                         .avail_out = (uInt)plain_size + 1};
    if (inflateInit2(&inflater, -MAX_WBITS) != Z_OK)
        fatal_out_of_memory();
    size_t block = 0, end = 0; /* in bits */
    do {
        block = end;
        if (inflate(&inflater, Z_BLOCK) != Z_OK)
            BUG("cannot inflate what was just deflated");
        end = inflater.total_in * 8 - (size_t)(inflater.data_type & 63);
    } while (!(deflated->bytes[block / 8] >> block % 8 & 1));
    inflateEnd(&inflater);

    deflated->bytes[block / 8] &= (uint8_t) ~(1u << block % 8);
    if (end % 8) {
        deflated->bytes[end / 8] &= (uint8_t)((1u << end % 8) - 1);
        buffer_zeros(deflated, (end + 3 + 7) / 8 - deflated->size);
        buffer_u32(deflated, 0xffff0000);
    }
}

static void encode(void *context, unsigned worker, void *job)
{
    struct stream_queue *queue = context;
    struct slot *slot = job;
    enum stream_encoding encoding = queue->encoding;
    if (encoding == STREAM_PLAIN)
        return;
    if (!queue->encoders[worker])
        queue->encoders[worker] = encoder_new();
    struct encoder *encoder = queue->encoders[worker];
    const struct buffer *chunk = &slot->chunk;
    struct buffer *deflated = encoding == STREAM_GZIP ? &slot->encoded : &encoder->scratch;
    size_t bound = libdeflate_zlib_compress_bound(encoder->compressor, chunk->size);
    slot->encoded.size = encoder->scratch.size = 0;
    deflated->size =
        (encoding == STREAM_GZIP ? libdeflate_deflate_compress : libdeflate_zlib_compress)(
            encoder->compressor, chunk->bytes, chunk->size, buffer_room(deflated, bound), bound);
    if (encoding == STREAM_GZIP) {
        leave_stream_open(deflated, &encoder->scratch, chunk->size);
        slot->checksum = libdeflate_crc32(0, chunk->bytes, chunk->size);
    } else {
        size_t packet = protobuf_begin(&slot->encoded, TRACE_PACKET);
        protobuf_bytes(&slot->encoded, PACKET_COMPRESSED_PACKETS, deflated->bytes, deflated->size);
        protobuf_end(&slot->encoded, packet);
    }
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
