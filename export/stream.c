#include "export/stream.h"

#include "base/fatal.h"
#include "base/memory.h"
#include "base/thread.h"
#include "export/protobuf.h"

#include <libdeflate.h>
#include <zlib.h>

enum {
    MAX_WORKERS = 8,
    QUEUE_LENGTH = 2 * MAX_WORKERS,
    COMPRESSION_LEVEL = 1,
    GZIP_FRAMING = 20, /* the header, the final block and the trailer */
    TRACE_PACKET = 1,
    PACKET_COMPRESSED_PACKETS = 50,
};

struct slot {
    struct buffer chunk, encoded;
    uint32_t checksum;
    bool is_ready; /* to be written */
};

struct stream_queue {
    struct output *output;
    enum stream_encoding encoding;
    uLong checksum; /* of what was written, before compression */
    uint64_t size, file_size;

    pthread_mutex_t lock;
    pthread_cond_t changed;
    struct slot slots[QUEUE_LENGTH];
    uint64_t queued, taken, written; /* counts of chunks */
    bool is_writing, closing;
    pthread_t workers[MAX_WORKERS];
    unsigned worker_count;
    struct encoder *own_encoder; /* with no workers */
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

static void encode(struct encoder *encoder, enum stream_encoding encoding, struct slot *slot)
{
    if (encoding == STREAM_PLAIN)
        return;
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

static void write_slot(struct stream_queue *queue, struct slot *slot)
{
    const struct buffer *result = queue->encoding == STREAM_PLAIN ? &slot->chunk : &slot->encoded;
    output_write(queue->output, result->bytes, result->size);
    if (queue->encoding == STREAM_GZIP)
        queue->checksum = crc32_combine(queue->checksum, slot->checksum, (z_off_t)slot->chunk.size);
    queue->file_size += result->size;
    queue->size += slot->chunk.size;
    slot->chunk.size = 0;
}

/* Whichever worker finds the next chunk ready writes it, so that none waits for a slower one.
 * Called, and returns, with the lock held. */
static void write_ready_slots(struct stream_queue *queue)
{
    for (struct slot *slot;
         !queue->is_writing && (slot = &queue->slots[queue->written % QUEUE_LENGTH])->is_ready;) {
        queue->is_writing = true;
        pthread_mutex_unlock(&queue->lock);
        write_slot(queue, slot);
        pthread_mutex_lock(&queue->lock);
        queue->is_writing = slot->is_ready = false;
        queue->written++;
        pthread_cond_broadcast(&queue->changed);
    }
}

static void *work(void *context)
{
    struct stream_queue *queue = context;
    struct encoder *encoder = encoder_new();
    pthread_mutex_lock(&queue->lock);
    while (queue->taken < queue->queued || !queue->closing) {
        if (queue->taken == queue->queued) {
            pthread_cond_wait(&queue->changed, &queue->lock);
            continue;
        }
        struct slot *slot = &queue->slots[queue->taken++ % QUEUE_LENGTH];
        pthread_mutex_unlock(&queue->lock);
        encode(encoder, queue->encoding, slot);
        pthread_mutex_lock(&queue->lock);
        slot->is_ready = true;
        write_ready_slots(queue);
    }
    pthread_mutex_unlock(&queue->lock);
    encoder_free(encoder);
    return NULL;
}

void stream_open(struct stream *stream, struct output *output, enum stream_encoding encoding,
                 unsigned jobs)
{
    struct stream_queue *queue = xcalloc(1, sizeof *queue);
    *stream = (struct stream){.queue = queue};
    queue->output = output;
    queue->encoding = encoding;
    if (encoding == STREAM_GZIP)
        output_write(output, (uint8_t[]){0x1f, 0x8b, Z_DEFLATED, 0, 0, 0, 0, 0, 0, 3}, 10);

    pthread_mutex_init(&queue->lock, NULL);
    pthread_cond_init(&queue->changed, NULL);
    unsigned wanted = jobs < 2 ? 0 : encoding == STREAM_PLAIN ? 1 : LESSER(jobs, MAX_WORKERS);
    while (queue->worker_count < wanted &&
           thread_start(&queue->workers[queue->worker_count], work, queue))
        queue->worker_count++;
    if (!queue->worker_count)
        queue->own_encoder = encoder_new();
}

static void swap_chunks(struct stream *stream, struct slot *slot)
{
    struct buffer emptied = slot->chunk;
    slot->chunk = stream->chunk;
    stream->chunk = emptied;
}

void stream_flush(struct stream *stream)
{
    struct stream_queue *queue = stream->queue;
    if (!stream->chunk.size)
        return;
    if (queue->own_encoder) {
        swap_chunks(stream, queue->slots);
        encode(queue->own_encoder, queue->encoding, queue->slots);
        write_slot(queue, queue->slots);
        return;
    }
    pthread_mutex_lock(&queue->lock);
    while (queue->queued - queue->written == QUEUE_LENGTH)
        pthread_cond_wait(&queue->changed, &queue->lock);
    swap_chunks(stream, &queue->slots[queue->queued++ % QUEUE_LENGTH]);
    pthread_cond_broadcast(&queue->changed);
    pthread_mutex_unlock(&queue->lock);
}

void stream_close(struct stream *stream)
{
    struct stream_queue *queue = stream->queue;
    stream_flush(stream);
    pthread_mutex_lock(&queue->lock);
    queue->closing = true;
    pthread_cond_broadcast(&queue->changed);
    pthread_mutex_unlock(&queue->lock);
    for (unsigned i = 0; i < queue->worker_count; i++)
        pthread_join(queue->workers[i], NULL);

    if (queue->encoding == STREAM_GZIP) {
        buffer_u16(&stream->chunk, 0x0003); /* an empty final block */
        buffer_u32(&stream->chunk, (uint32_t)queue->checksum);
        buffer_u32(&stream->chunk, (uint32_t)queue->size);
        output_drain(queue->output, &stream->chunk);
    }
    stream->size = queue->file_size + (queue->encoding == STREAM_GZIP ? GZIP_FRAMING : 0);
    if (queue->own_encoder)
        encoder_free(queue->own_encoder);
    for (size_t i = 0; i < QUEUE_LENGTH; i++) {
        buffer_free(&queue->slots[i].chunk);
        buffer_free(&queue->slots[i].encoded);
    }
    buffer_free(&stream->chunk);
    pthread_cond_destroy(&queue->changed);
    pthread_mutex_destroy(&queue->lock);
    free(queue);
}
